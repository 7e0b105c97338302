"""Everything but A2A, whose routes are in `hosted.urls`."""

from django.urls import include, path
from django.views.generic import RedirectView

from config import probes

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/")),
    path("admin/", include("config.admin.urls")),
    path("api/v1/", include("config.api.urls")),
    path("healthz", probes.healthz),
]
