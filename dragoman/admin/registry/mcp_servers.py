"""Registered MCP servers and their tools."""

import json

from django.contrib import admin
from django.http import HttpResponseBase

from accounts.roles import Right
from dragoman.admin.base import page
from dragoman.admin.registry.forms import McpServerForm
from dragoman.admin.registry.peers import PeerAdmin
from dragoman.admin.registry.previews import ToolListPreview
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from plumbing import yaml_io
from registry import mcp_servers
from registry.models import McpServer


@admin.register(McpServer, site=site)
class McpServerAdmin(PeerAdmin):
    entry_form = McpServerForm
    preview_class = ToolListPreview
    register_template = "registry/register_mcp_server"
    list_display = ["name", "title", "state", "trust", "tool_count", "protocol", "checked"]
    add_label = "Register an MCP server"
    empty_text = "Register an MCP server by its address. Its tools become steps of workflows, and tools of prompts."

    @admin.display(description="Server")
    def title(self, server: McpServer) -> str:
        return server.listing.name[:80]

    @admin.display(description="Tools")
    def tool_count(self, server: McpServer) -> int:
        return len(server.listing.tools)

    def protocol(self, server: McpServer) -> str:
        return f"MCP {server.listing.protocol_version}"

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: McpServer) -> HttpResponseBase:
        context = self.peer_context(request, obj)
        context["difference"] = obj.hide("\n".join(mcp_servers.difference(obj)))
        context["seen"] = json.dumps(mcp_servers.held_summary(obj))
        return self.render(request, "registry/mcp_server", obj.name, **context)

    @page("<object_id>/accept/", post=Right.BUILD)
    def accept(self, request: AdminRequest, obj: McpServer) -> HttpResponseBase:
        mcp_servers.accept_held_tools(request.actor, obj.name, yaml_io.load(request.POST.get("seen", "")).data)
        return self.redirect_with_message(request, "Calls and prompts use the new tools.", "change", obj.pk)
