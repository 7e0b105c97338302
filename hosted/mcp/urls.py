import re

from django.urls import re_path

from hosted.mcp.views import METADATA_PREFIX, McpView, MetadataView, not_found
from hosted.views import AGENT_PATTERN

_AGENT = f"mcp/{AGENT_PATTERN}/?$"

urlpatterns = [
    re_path(f"^{_AGENT}", McpView.as_view()),
    re_path(f"^{re.escape(METADATA_PREFIX[1:])}/{_AGENT}", MetadataView.as_view()),
]
handler404 = not_found
