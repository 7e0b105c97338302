"""A Python recipe. ledger.yaml says how to install and host it."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from dragoman import Context, Failed, File, Rejected, recipe


@dataclass
class Totals:
    rows: int
    totals: dict[str, Decimal]


@recipe(idempotent=True)
def total_ledger(context: Context, group_by: str | None = None, amount: str = "amount") -> Totals | None:
    """Adds up a column of an attached CSV file, for each value of another column."""
    content = next((file.content for file in context.message.files if file.content), None)
    if content is None:
        raise Rejected("Attach a CSV file, as bytes.")
    table = csv.DictReader(io.StringIO(content.decode("utf-8-sig", "replace"), newline=""), restval="")
    columns = list(table.fieldnames or ())
    if amount not in columns:
        raise Failed(f"The file has no column {amount}. It has: {', '.join(columns)}.", "no_such_column")
    if group_by not in columns:
        group_by = context.ask(f"Group by which column: {', '.join(columns)}?", {"type": "string", "enum": columns})

    context.progress(f"Adding up {amount} by {group_by}.")
    rows, totals = 0, defaultdict[str, Decimal](Decimal)
    for row in table:
        if context.canceled:
            return None
        try:
            totals[row[group_by]] += Decimal(row[amount])
        except InvalidOperation:
            raise Failed(f"Line {table.line_num}: {row[amount]!r} is not a number.", "bad_amount") from None
        rows += 1

    lines = [f"{group}: {total}\n" for group, total in totals.items()]
    for line in lines:
        context.stream(line)
    context.attach(File("totals.txt", "text/plain", "".join(lines).encode()))
    return Totals(rows, totals)
