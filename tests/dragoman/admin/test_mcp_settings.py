import json
import shlex
import tomllib

from playwright.sync_api import expect

from accounts.roles import Role
from hosted.models import HostedAgent
from tests.dragoman.admin.test_publishing import HOSTED, RECIPES
from tests.harness.mcp_caller import McpCaller, text_in


def test_the_form_sets_which_skills_require_tasks(team, browse):
    team.apply({"recipes": RECIPES, "hosted": {"shop": {"skills": ["echo"], "require_mcp_tasks": ["echo"]}}})
    page = browse(team, Role.EDITOR)
    page.goto(f"{team.url}{HOSTED}{HostedAgent.objects.get().pk}/edit/")
    expect(page.locator("[name=require_mcp_tasks][value=echo]")).to_be_checked()
    page.locator("[name=skills][value=double]").check()
    page.locator("[name=require_mcp_tasks][value=double]").check()
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/change/")
    assert HostedAgent.objects.get().spec.require_mcp_tasks == ["echo", "double"]


def test_each_client_s_settings_reach_the_agent_and_show_the_key_once(team, browse):
    team.apply({"recipes": RECIPES, "hosted": {"shop": {"skills": ["echo"]}}})
    page = browse(team, Role.EDITOR)
    page.goto(f"{team.url}{HOSTED}{HostedAgent.objects.get().pk}/change/")
    expect(page.locator("#cursor")).to_contain_text("Bearer YOUR_KEY")
    page.get_by_role("button", name="Create a key").click()
    key = page.locator("#key").text_content()
    url = page.locator("#mcp-url").text_content()
    assert text_in(McpCaller(url, key).use("echo", {"message": "Hi"})) == "heard Hi"

    def pasted(name):
        return page.locator(f"#{name}").text_content()

    headers = {"Authorization": f"Bearer {key}"}
    assert shlex.split(pasted("claude-code"))[-4:] == ["shop", url, "--header", f"Authorization: Bearer {key}"]
    assert json.loads(pasted("cursor")) == {"mcpServers": {"shop": {"url": url, "headers": headers}}}
    assert json.loads(pasted("vs-code")) == {"servers": {"shop": {"type": "http", "url": url, "headers": headers}}}
    assert tomllib.loads(pasted("codex")) == {"mcp_servers": {"shop": {"url": url, "http_headers": headers}}}
    bridge = json.loads(pasted("claude-desktop"))["mcpServers"]["shop"]
    assert url in bridge["args"]
    assert bridge["env"] == {"AUTH_HEADER": f"Bearer {key}"}
