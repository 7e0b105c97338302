"""Adding up what calls to agents, models and MCP servers have used.

The sealer keeps these sums, so reports, metrics and budgets never read old invocations, and no purge changes them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from django.db.models import Model

from audit.models import METERED_KINDS, Invocation, SpendTally, UsageTally
from plumbing.database import POSTGRES
from plumbing.money import LARGEST_SUM
from plumbing.sql import execute, rows_of
from protocol.types import State

Record = Mapping[str, Any]
Sums = defaultdict[tuple[Any, ...], Counter[str]]
Grain = UsageTally.Grain

FIGURES = ("calls", "estimated_calls", "unpriced_calls", "input_tokens", "output_tokens", "cost_nanos")
ALL_TIME = date(1970, 1, 1)  # the day of a total
LONGEST_CALLER = 200

_USAGE_KEY = ("grain", "account_id", "day", "hosted", "caller", "person", "workflow", "kind", "target")
_SPEND_KEY = ("account_id", "hosted", "caller", "day")
_SPEND_FIGURES = ("tokens", "cost_nanos")


def _adding_statement(model: type[Model], key: Sequence[str], figures: Sequence[str], *also_set: str) -> str:
    """A sum stops at a limit, because an overflow would keep the account's records from being sealed."""
    table = model._meta.db_table
    key_columns = ", ".join(key)
    columns = ", ".join([*key, *figures])
    least = "LEAST" if POSTGRES else "MIN"
    sums = [f"{name} = {least}({table}.{name} + excluded.{name}, {LARGEST_SUM})" for name in figures]
    return f"""
        INSERT INTO {table} ({columns})
        SELECT {columns}
        FROM {rows_of(model, columns)}
        ORDER BY {key_columns}
        ON CONFLICT ({key_columns}) DO UPDATE
        SET {", ".join([*sums, *also_set])}
    """


ADD_USAGE = _adding_statement(UsageTally, _USAGE_KEY, FIGURES)
ADD_SPEND = _adding_statement(SpendTally, _SPEND_KEY, _SPEND_FIGURES, "has_grown = true")


def scopes_of(hosted: str, caller: str) -> list[tuple[str, str]]:
    """Whose budgets a call counts against: its caller's, its hosted agent's and the account's."""
    if not hosted:
        return [("", "")]
    return list(dict.fromkeys([(hosted, caller[:LONGEST_CALLER]), (hosted, ""), ("", "")]))


def is_metered(invocation: Record) -> bool:
    return invocation["direction"] == Invocation.Direction.OUTBOUND and invocation["kind"] in METERED_KINDS


def figures_of(invocation: Record) -> dict[str, int]:
    is_unpriced = invocation["cost_nanos"] is None and invocation["status"] == State.COMPLETED
    return {
        "calls": 1,
        "estimated_calls": int(bool(invocation["estimated"])),
        "unpriced_calls": int(is_unpriced),
        "input_tokens": invocation["input_tokens"] or 0,
        "output_tokens": invocation["output_tokens"] or 0,
        "cost_nanos": invocation["cost_nanos"] or 0,
    }


def add(account_id: int, invocations: Iterable[Record]) -> None:
    """Add finished invocations to the account's sums."""
    # Most calls of a batch are alike, so they are added up before they are spread over the tallies.
    alike: Sums = defaultdict(Counter)
    for call in filter(is_metered, invocations):
        day = call["started_at"].date()
        caller = call["caller"][:LONGEST_CALLER]
        key = (day, call["hosted"], caller, call["person"], call["workflow"], call["kind"], call["agent"])
        alike[key].update(figures_of(call))

    usage: Sums = defaultdict(Counter)
    spend: Sums = defaultdict(Counter)
    for (day, hosted, caller, person, *called), figures in alike.items():
        usage[Grain.PERSON.value, account_id, day, hosted, caller, person, *called].update(figures)
        usage[Grain.DAY.value, account_id, day, hosted, caller, "", *called].update(figures)
        usage[Grain.TOTAL.value, account_id, ALL_TIME, hosted, caller, "", *called].update(figures)
        tokens = figures["input_tokens"] + figures["output_tokens"]
        if tokens or figures["cost_nanos"]:
            for scope in scopes_of(hosted, caller):
                spend[account_id, *scope, day].update(tokens=tokens, cost_nanos=figures["cost_nanos"])
    _write(ADD_USAGE, _USAGE_KEY, usage)
    _write(ADD_SPEND, _SPEND_KEY, spend)


def _write(statement: str, key_names: Sequence[str], sums: Sums) -> None:
    rows = []
    for key, figures in sums.items():
        bounded = {name: min(figure, LARGEST_SUM) for name, figure in figures.items()}
        rows.append(dict(zip(key_names, key, strict=True)) | bounded)
    if rows:
        execute(statement, rows)
