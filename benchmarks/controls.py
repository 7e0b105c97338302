"""What budgets and guardrails cost: the same calls in an account that has them, and in one that has none."""

from typing import Any

from benchmarks import peers, work
from benchmarks.report import Report, Requirement
from benchmarks.subject import ACCOUNT, CALLERS, Dragoman
from benchmarks.versus import Row, compare

CONTROLLED = "controlled"
BUDGET = [{"cost": 1_000_000, "tokens": 10**9, "per": period} for period in ("day", "month", "run")]
GUARDRAIL = {"find": ["card_number", "iban", "email", "phone", "secret"], "everywhere": True}
ROWS = [
    Row("send", "Blocking send, 32 callers", "echo", work.echo, Requirement(0.8, 0.95)),
    Row("priced", "Relayed call with a price, 32 callers", "relay", work.echo, Requirement(0.6, 0.8)),
]


def _hosted(skill: str) -> dict[str, Any]:
    callers = {name: caller | {"budget": BUDGET} for name, caller in CALLERS.items()}
    return {"skills": [skill], "budget": BUDGET, "callers": callers}


def controls(report: Report) -> None:
    """Calls under every kind of budget and built-in guardrail, beside the same without. Rows: send, priced."""
    with peers.trivial_agent() as agent:
        entry = {"card": agent.url}
        with Dragoman(agents={"trivial": entry}, relay=work.RELAY) as dragoman:
            dragoman.add_account(CONTROLLED, {"trivial": entry | {"price": {"call": 0.01}}}, relay=work.RELAY)
            dragoman.apply(CONTROLLED, {"hosted": {row.agent: _hosted(row.agent) for row in ROWS}})
            dragoman.apply(CONTROLLED, {"guardrails": {"all": GUARDRAIL}})
            dragoman.run("account", "update", CONTROLLED, "--budget", "1000000/month")
            for row in ROWS:
                if report.wants(row.name):
                    compare(report, row, dragoman.target(row.agent, CONTROLLED), dragoman.target(row.agent, ACCOUNT))
