"""The URLs that Django's own handler serves. `dragoman.server.asgi` lists the other mounts."""

from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(url="/admin/")),
    path("admin/", include("dragoman.admin.urls")),
    path("admin/", include("dragoman.admin.sign_in.urls")),
    path("api/v1/", include("dragoman.api.urls")),
]
handler500 = "dragoman.server.errors.server_error"
