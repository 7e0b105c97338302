"""How many more runs a worker may take, in all and of each account."""

import threading
from collections import Counter
from functools import partial

from django.conf import settings

from plumbing import memory
from workflows.engine import branches
from workflows.engine.execution import Execution

LARGEST_CLAIM = 32
# Claiming is quicker than starting. If it ran ahead, another account's run would wait behind all that it had claimed.
MAX_UNSTARTED = LARGEST_CLAIM


class Capacity:
    def __init__(self) -> None:
        self._running: set[Execution] = set()
        self._per_account: Counter[int] = Counter()
        self._limits: dict[int, int] = {}
        # Busy accounts share five sixths of the worker. The rest is for accounts that have only a few runs in it.
        self._share = max(1, settings.WORKER_RUNS * 5 // 6)
        self._allowance = max(1, (settings.WORKER_RUNS - self._share) // 10)
        self.may_have_a_queue = False  # The last claim may have left runs for lack of room.
        self._condition = threading.Condition()

    def executions(self) -> list[Execution]:
        with self._condition:
            return list(self._running)

    def room(self, unstarted: int) -> tuple[int, set[int]]:
        """How many runs the next claim may take, and the accounts that it must pass over."""
        with self._condition:
            shared_room = self._share - len(self._running)
            if shared_room > 0:
                room = shared_room
                limits = self._limits
            else:
                room = max(0, min(settings.WORKER_RUNS - len(self._running), self._allowance))
                limits = {account: min(limit, self._allowance) for account, limit in self._limits.items()}
            if unstarted >= MAX_UNSTARTED:
                room = 0
            rooms = {account: limits[account] - count for account, count in self._per_account.items()}
            full_accounts = {account for account, left in rooms.items() if left <= 0}
            self.may_have_a_queue = bool(full_accounts) or not room
        return min([room, LARGEST_CLAIM, *(left for left in rooms.values() if left > 0)]), full_accounts

    def add(self, execution: Execution) -> None:
        account = execution.catalog.account
        execution.is_crowded = partial(self._is_crowded, account.pk)
        with self._condition:
            self._limits[account.pk] = max(1, account.max_running)
            self._running.add(execution)
            self._per_account[account.pk] += 1

    def remove(self, execution: Execution) -> None:
        with self._condition:
            self._running.remove(execution)
            account_id = execution.lease.account_id
            self._per_account[account_id] -= 1
            if not self._per_account[account_id]:
                del self._per_account[account_id]
            self._condition.notify_all()

    def wait_until_empty(self, seconds: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: not self._running, seconds)

    def _is_crowded(self, account_id: int) -> bool:
        is_full = len(self._running) >= self._share or self._per_account[account_id] >= self._limits[account_id]
        return is_full or branches.are_scarce(account_id) or memory.runs.is_wanted
