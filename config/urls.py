"""Everything but A2A, whose routes are in `hosted.urls`, and the probes."""

from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/")),
    path("admin/", include("config.admin.urls")),
    path("api/v1/", include("config.api.urls")),
]
handler500 = "config.errors.server_error"
