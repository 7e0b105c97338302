from django.urls import re_path

from hosted.a2a.listing import ListingView
from hosted.a2a.views import AgentView, CardView, not_found
from hosted.views import ACCOUNT_PATTERN, AGENT_PATTERN

_AGENT = "^a2a/" + AGENT_PATTERN

urlpatterns = [
    re_path(_AGENT + r"/?$", AgentView.as_view()),
    re_path(_AGENT + r"/+\.well-known/(?:agent-card|agent|jwks)\.json$", CardView.as_view()),
    re_path(_AGENT + r"/(?P<path>[\s\S]+)$", AgentView.as_view()),
    re_path(f"^a2a/{ACCOUNT_PATTERN}/?$", ListingView.as_view(), {"agent": ""}),
]
handler404 = not_found
