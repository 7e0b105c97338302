"""What a run has spent. Each step keeps its own share in its state, so the sum is as durable as the steps are."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, to_builtins

from protocol.ceilings import COST, TOKENS, Amounts, read_report
from protocol.types import TERMINAL, Task


class Charge(Struct, omit_defaults=True):
    """What a call has used. The fields are columns of its invocation."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_nanos: int | None = None
    estimated: bool | None = None
    remote_tokens: int | None = None
    remote_cost_nanos: int | None = None

    @property
    def amounts(self) -> Counter[str]:
        tokens = (self.input_tokens or 0) + (self.output_tokens or 0) + (self.remote_tokens or 0)
        return Counter({TOKENS: tokens, COST: (self.cost_nanos or 0) + (self.remote_cost_nanos or 0)})


class Spending(Struct, omit_defaults=True):
    """One step's share. It passes to the step's next attempt, also in a resumed run."""

    spent: Amounts = {}
    charge: Charge | None = None  # for the open invocation, unless more is learnt before that ends
    held: Amounts = {}  # the most that the send which is under way is expected to use
    granted: Amounts = {}  # the ceiling that another Dragoman has. It counts as spent unless that one reports less

    @property
    def total(self) -> Counter[str]:
        """All that the step has spent, if nothing more is learnt."""
        return Counter(self.spent) + Counter(self.granted) + (self.charge or Charge()).amounts

    @property
    def unsettled(self) -> Counter[str]:
        """The most that the call which is under way is expected to add to `spent`."""
        return (Counter(self.held) | (self.charge or Charge()).amounts) + Counter(self.granted)

    def settle(self) -> dict[str, Any]:
        """Count the charge as spent, and return its columns."""
        charge = self.charge or Charge()
        self.spent = dict(Counter(self.spent) + charge.amounts)
        self.charge = None
        self.held = {}
        return to_builtins(charge)

    def close_call(self) -> None:
        """Nothing more will be learnt of the last call, so all of its grant may have been spent."""
        self.spent = dict(self.total)
        self.charge = None
        self.held = {}
        self.granted = {}

    def take_report(self, task: Task) -> None:
        """If the task has ended and says what it spent, charge that in place of the grant."""
        if not self.granted or task.status.state not in TERMINAL:
            return
        message = task.status.message  # A gateway's answer may be a bare message.
        report = read_report(task.metadata) or read_report(message.metadata if message else {})
        if report.keys() >= self.granted.keys():
            self.charge = self.charge or Charge()
            self.charge.remote_tokens = report.get(TOKENS)
            self.charge.remote_cost_nanos = report.get(COST)
            self.granted = {}


def report_of(shares: Iterable[Spending | None], ceiling: Amounts) -> Amounts:
    """What a run tells the caller that gave it this ceiling. It says nothing in a unit that was not asked about."""
    total: Counter[str] = Counter()
    for share in filter(None, shares):
        total.update(share.total)
    return {unit: total[unit] for unit in ceiling}
