"""The examples that the admin offers as starting points."""

from typing import NamedTuple


class Example(NamedTuple):
    name: str  # of its file in examples/
    title: str
    summary: str
    opens: str  # the recipe or workflow to show once the example is added
    hints: dict[str, str]  # what to enter for an entry, by the entry's name


STOCK_HINTS = {
    "stock": "An A2A agent with the skill check-stock. The example “Look up stock” publishes one.",
    "stock-key": "A key of that agent.",
}
MODEL_HINTS = {"default": "Of an OpenAI-compatible API, usually ending in /v1."}

# examples/ledger.yaml is left out, because only the operator can install its Python function.
EXAMPLES = [
    Example(
        "logistics",
        "Look up stock",
        "An agent that answers from a table. It needs no other service, so you can try it at once.",
        "check-stock",
        {},
    ),
    Example(
        "sales",
        "Quote an order",
        "A workflow that asks another agent for stock, and adds VAT.",
        "quote",
        STOCK_HINTS,
    ),
    Example(
        "orders-prompt",
        "Take orders in conversation",
        "A model that has an agent and a calculator as its tools.",
        "take-order",
        STOCK_HINTS | MODEL_HINTS,
    ),
    Example(
        "refund",
        "Refund with an approval",
        "A REST API scores the risk, a person approves large refunds, and an agent pays once.",
        "refund",
        {
            "fraud-key": "Sent to the fraud API as X-API-Key.",
            "fraud-score": "A REST API that answers GET orders/ID/risk with a score from 0 to 1.",
            "payments": "An A2A agent that is sent an order and an amount.",
        },
    ),
    Example(
        "research",
        "Research in parallel",
        "Two agents search at the same time, and a model writes up what they found.",
        "research",
        MODEL_HINTS | dict.fromkeys(["news", "papers"], "Any A2A agent that answers a topic with text."),
    ),
    Example(
        "support",
        "Handle a support ticket",
        "A webhook, a model, an approval and a payment's event, with steps that are undone on failure.",
        "replace-part",
        MODEL_HINTS
        | {
            "hook-secret": "What your ticket system signs its Standard Webhooks with.",
            "ops-url": "The address of a Slack incoming webhook.",
            "stock": "An A2A agent that holds and releases parts.",
            "shipping": "An A2A agent that ships a held part.",
        },
    ),
]
