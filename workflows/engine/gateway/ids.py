"""The ids of a gateway's task, on each side.

All callers reach the agent under one credential, so no id that a caller names is ever passed on as it is.
"""

import re
from uuid import UUID

from accounts.scope import scope
from plumbing.database import releasing_connection
from plumbing.ids import derived_id
from workflows.engine.execution import Execution
from workflows.models import Step
from workflows.runs.step_state import state_of

MAX_TASKS_READ = 100
_PLAIN_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_UUID = re.compile(r"[0-9a-f-]{32,36}", re.IGNORECASE)


class Ids:
    def __init__(self, execution: Execution, step_path: str) -> None:
        self._execution = execution
        self._lease = execution.lease
        self._step_path = step_path
        self._our_tasks: dict[str, str] = {}  # by the agent's id

    def private(self, kind: str, given: str) -> str:
        """An id that stands for `given`, and that no other caller's id gives."""
        namespace: UUID | None = self._lease.namespace
        assert namespace
        return derived_id(namespace, f"gateway {kind} {given!a}")

    def their_message(self, message_id: str) -> str:
        """A readable id is kept in front, since it may mean something to the agent. A UUID stays a UUID."""
        private = derived_id(self._lease.run_id, message_id)
        if _PLAIN_ID.fullmatch(message_id) and not _UUID.fullmatch(message_id):
            return f"{message_id}-{private}"
        return private

    def our_messages(self) -> dict[str, str]:
        """The ids of the caller's messages, by the ids under which the agent got them."""
        sent = [entry.message for entry in self._execution.history.turns if entry.message]
        return {self.their_message(message.id): message.id for message in sent}

    def their_tasks(self, task_ids: list[str]) -> list[str]:
        if not task_ids:
            return []
        known = self._read(run__task_id__in=task_ids)
        self._our_tasks |= {theirs: ours for ours, theirs in known.items()}
        remote_ids = [known.get(task_id) or self.private("task", task_id) for task_id in task_ids]
        self._our_tasks |= dict(zip(remote_ids, task_ids, strict=True))
        return remote_ids

    def our_tasks(self, remote_ids: list[str]) -> list[str]:
        """The agent may refer to the tasks that the caller has named, and to those of the same conversation."""
        if any(remote_id not in self._our_tasks for remote_id in remote_ids):
            for entry in self._execution.history.turns:
                self.their_tasks(entry.message.reference_task_ids if entry.message else [])
            known = self._read(run__context_id=self._lease.context_id)
            self._our_tasks |= {theirs: ours for ours, theirs in known.items()}
        return [self._our_tasks.setdefault(each, self.private("remote task", each)) for each in remote_ids]

    def _read(self, **filters: object) -> dict[str, str]:
        """The agent's ids of some of this caller's tasks, by ours."""
        with scope(self._lease.account_id), releasing_connection():
            steps = Step.objects.filter(path=self._step_path, run__namespace=self._lease.namespace, **filters)
            rows = steps.order_by("-started_at").values_list("run__task_id", "memo")[:MAX_TASKS_READ]
            remote_ids = {task_id: state_of(memo).remote_task_id for task_id, memo in rows}
        return {ours: theirs for ours, theirs in remote_ids.items() if theirs}
