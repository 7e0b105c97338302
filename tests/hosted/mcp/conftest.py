import uuid

import pytest

from tests.harness.mcp_caller import HANDSHAKE, STATELESS, McpCaller
from tests.hosted.functions import gates

TOOLS = """
recipes:
  add:
    input_schema: {type: array, items: {$ref: "#/$defs/whole"}, $defs: {whole: {type: integer}}}
    output_schema: {type: integer}
    compute: "{{ input | sum }}"
  shout:
    input_schema: {type: string}
    output_schema: {type: string}
    compute: "{{ input | upper }}"
  recall: {python: recall}
  misbehave: {python: misbehave}
workflows:
  order:
    steps:
      - id: what
        ask:
          message: Which part?
          schema: {type: object, required: [sku], properties: {sku: {type: string, pattern: "^[A-Z]+$"}}}
      - id: sure
        ask: {message: "Are you sure?", schema: {type: boolean}}
    output: {sku: "{{ steps.what.output.sku }}", sure: "{{ steps.sure.output }}"}
  refund:
    output_schema: {type: object, required: [paid]}
    steps: [{id: review, approval: {message: "Refund it?"}}]
    output: {paid: true}
  late:
    steps:
      - {id: review, approval: {message: "Go on?"}}
      - {id: sure, ask: {message: "Are you sure?", schema: {type: boolean}}}
    output: {sure: "{{ steps.sure.output }}"}
hosted:
  tools:
    title: Tools
    description: Does many things.
    skills: [price, echo, greet, gated, confirm, add, shout, recall, misbehave, order, refund, late]
    callers: {default: {}, other: {}, narrow: {skills: [price]}, slow: {rate_limit: 1/h}}
  open: {skills: [echo, confirm], public: true}
"""
ORDER_LINE = {"sku": "VIS-M6", "quantity": 5}


@pytest.fixture
def connect(shop):
    """Makes a client of the agent `tools`."""
    shop.apply(TOOLS)

    def connect(version=STATELESS, capabilities=None, caller="default", agent="tools"):
        key = shop.client(agent, caller).key if caller else None
        return McpCaller(f"{shop.url}/mcp/{shop.slug}/{agent}", key, version, capabilities)

    return connect


@pytest.fixture(params=[STATELESS, HANDSHAKE])
def version(request):
    return request.param


@pytest.fixture
def gate():
    """The name of a gate that holds the tool `gated`."""
    name = uuid.uuid4().hex
    yield name
    gates[name].set()


@pytest.fixture
def quick_tasks(monkeypatch):
    """A run that has to wait turns into a task or a stream at once."""
    monkeypatch.setattr("hosted.mcp.replies.QUICK_SECONDS", 0)


@pytest.fixture(autouse=True)
def long_waits(monkeypatch):
    """On a busy machine, a quick run would otherwise turn into a task."""
    monkeypatch.setattr("hosted.mcp.replies.QUICK_SECONDS", 30)
