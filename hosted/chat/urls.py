from django.urls import re_path

from hosted.chat.views import CompletionsView, ModelsView, not_found
from hosted.views import AGENT_PATTERN

_BASE = f"^openai/{AGENT_PATTERN}(?:/+v1)?/+"  # Some clients add /v1 to any base URL.

urlpatterns = [
    re_path(_BASE + "chat/completions/?$", CompletionsView.as_view()),
    re_path(_BASE + "models/?$", ModelsView.as_view()),
    re_path(_BASE + "models/(?P<path>.+)$", ModelsView.as_view()),
]
handler404 = not_found
