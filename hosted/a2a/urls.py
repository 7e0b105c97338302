from django.urls import re_path

from hosted.a2a.views import AgentView, CardView, not_found
from hosted.views import AGENT_PATTERN

_AGENT = "^a2a/" + AGENT_PATTERN

urlpatterns = [
    re_path(_AGENT + r"/?$", AgentView.as_view()),
    re_path(_AGENT + r"/+\.well-known/(?:agent-card|agent|jwks)\.json$", CardView.as_view()),
    re_path(_AGENT + r"/(?P<path>[\s\S]+)$", AgentView.as_view()),
]
handler404 = not_found
