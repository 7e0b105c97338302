"""The manual's examples work as written, and print what the manual says that they print."""

import re

import pytest

from tests.dragoman.server.support import TOKEN, shell
from tests.harness import manual
from tests.harness.services import program
from tests.harness.stack import Stack

# Each page's opening example is run, and then the sections that are named here.
# The other pages need an outside service, or have tests of their own.
EXAMPLES = {
    "guides/add-members.md": [],
    "guides/apply-a-bundle.md": [],
    "guides/build-a-workflow.md": ["Loop and branch"],
    "guides/check-the-audit-trail.md": [
        "Find and export changes",
        "Keep exact requests and responses",
        "Purge old payloads",
    ],
    "guides/control-who-can-call.md": [],
    "guides/erase-a-person.md": [],
    "guides/import-openapi.md": [],
    "guides/monitor.md": [],
    "guides/promote-to-production.md": ["Run the pipeline", "Roll back"],
    "guides/publish-an-agent.md": ["Send updates to a caller's webhook"],
    "guides/receive-a-webhook.md": [],
    "guides/replace-the-signing-key.md": [],
    "guides/replay-past-runs.md": [],
    "guides/run-on-a-schedule.md": [],
    "guides/run-python-code.md": [],
    "guides/test-bundles-in-ci.md": [],
    "guides/wait-for-an-event.md": [],
    "guides/serve-mcp-clients.md": [],
    "guides/write-a-recipe.md": [],
    "reference/api.md": [],
    "reference/commands.md": [],
    "reference/security.md": [],
}
MANUALS_URL = "http://127.0.0.1:8000"


def blocks_to_run(page):
    blocks = list(manual.blocks(f"docs/{page}"))
    headings = [blocks[0].heading, *EXAMPLES[page]]
    assert set(headings) <= {block.heading for block in blocks}
    return [block for block in blocks if block.heading in headings]


@pytest.mark.parametrize("page", EXAMPLES)
def test_an_example_works_as_written(page):
    blocks = blocks_to_run(page)
    with Stack("embedded", METRICS_TOKEN=TOKEN, no_proxy="127.0.0.1") as stack:
        printed = shell(stack, *manual.under("docs/README.md", "The Dragoman manual"))
        url = MANUALS_URL
        if any(MANUALS_URL in block.text for block in blocks):
            program("curl")
            url = stack.start().url
        for block in blocks:
            if block.language == "sh":
                printed = shell(stack, block.text.replace(MANUALS_URL, url))
            elif block.language == "text":
                assert block.text.strip() in printed
            else:
                name = re.search(r"as\s+`(\S+)`:\s*$", block.lead_in)[1]
                (stack.home / name).write_text(block.text)
