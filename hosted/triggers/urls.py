from django.urls import re_path

from hosted.triggers.views import HookView, not_found
from hosted.views import AGENT_PATTERN

urlpatterns = [re_path(f"^hooks/{AGENT_PATTERN}/?$", HookView.as_view())]
handler404 = not_found
