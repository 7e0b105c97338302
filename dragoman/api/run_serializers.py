"""Runs, their steps and the inbox, as the API and the command line show them."""

from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from msgspec import UNSET
from rest_framework import serializers

from audit.usage import reports
from dragoman.api.base import PayloadSerializer
from dragoman.api.usage import RunUsage
from protocol.types import Part, State, all_data, data_of, text_of
from workflows.models import InboxItem, Run, Step
from workflows.runs import actions, events, inbox
from workflows.runs.outcomes import Outcome, files_of, views_of_artifacts
from workflows.runs.payloads import unpacked
from workflows.runs.step_queries import visible_steps


def payload_field(help_text: str = "") -> serializers.JSONField:
    return serializers.JSONField(read_only=True, default=None, help_text=help_text)


class RunSummary(PayloadSerializer):
    payload_fields: tuple[str, ...] = ("error_message",)
    error_code = serializers.CharField(help_text="Empty unless it failed.")
    error_message = serializers.CharField(allow_null=True)

    class Meta:
        model = Run
        fields = [
            "id",
            "name",
            "state",
            "caller",
            "person",
            "agent",
            "task_id",
            "created_at",
            "ended_at",
            "resumed_from",
            "erasure",
            "erased_at",
            "error_code",
            "error_message",
        ]


class StepStatus(serializers.ModelSerializer[Step]):
    class Meta:
        model = Step
        fields = ["path", "attempt", "kind", "status", "started_at", "ended_at"]


class Question(serializers.Serializer[Any]):
    text = serializers.CharField()
    schema = payload_field("What an answer that is data must fit.")
    data = payload_field("The data that came with it, as a list.")  # type: ignore[assignment]
    files = serializers.ListField(child=serializers.DictField(), read_only=True)


def _attachments(parts: list[Part]) -> dict[str, Any]:
    return {"data": all_data(parts), "files": files_of(parts)}


class RunSerializer(RunSummary):
    waiting = serializers.SerializerMethodField(help_text="Whether it waits for a person.")
    steps = serializers.SerializerMethodField(help_text="The steps outside any loop or switch.")
    usage = serializers.SerializerMethodField(help_text="Of all its calls so far.")
    input = payload_field("Its data, or else its text.")
    output = payload_field("Null until it has completed.")
    text = serializers.CharField(
        read_only=True,
        allow_null=True,
        help_text="Its text, as far as it has come.",
    )
    files = serializers.ListField(child=serializers.DictField(), read_only=True, allow_null=True)
    question = Question(read_only=True, allow_null=True, help_text="What it asks its caller.")

    class Meta(RunSummary.Meta):
        fields = [
            *RunSummary.Meta.fields,
            "waiting",
            "steps",
            "usage",
            "input",
            "output",
            "text",
            "files",
            "question",
        ]

    def get_waiting(self, run: Run) -> bool:
        return actions.waits_for_a_person(run)

    @extend_schema_field(RunUsage)
    def get_usage(self, run: Run) -> Any:
        return reports.of_run(run.pk)

    @extend_schema_field(StepStatus(many=True))
    def get_steps(self, run: Run) -> Any:
        steps = visible_steps(run).exclude(path__regex=r"/[0-9]+/")
        steps = steps.order_by("started_at", "path")
        return StepStatus(steps.defer("input", "memo", "outcome", "error"), many=True).data

    def to_representation(self, run: Run) -> dict[str, Any]:
        data = super().to_representation(run)
        if run.erased_at or not self.may_see(run):
            return data
        entries = actions.event_log_of(run, artifacts=False).entries
        outcome = actions.outcome_of(run)
        data["input"] = _input(entries)
        data["output"] = outcome.output if run.state == State.COMPLETED else None
        data["text"] = outcome.text
        data["files"] = outcome.files
        if run.state == State.INPUT_REQUIRED:
            data["question"] = _latest_question(entries)
        return data


def _input(entries: list[Any]) -> Any:
    """The data of the run's first message, or else its text."""
    parts: list[Part] = next((entry.message.parts for entry in entries if entry.message), [])
    data = data_of(parts)
    return text_of(parts) if data is UNSET else data


def _latest_question(entries: list[Any]) -> dict[str, Any]:
    statuses = [entry.status for entry in entries if entry.status]
    questions = [status.message for status in statuses if status.state == State.INPUT_REQUIRED]
    parts = questions[-1].parts if questions[-1] else []
    return {
        "text": text_of(parts),
        "schema": events.schema_in(parts),
        **_attachments(events.attachments_in(parts)),
    }


class RunStep(PayloadSerializer):
    payload_fields = ("input", "outcome", "error")
    input = payload_field()
    outcome = payload_field("Its `output`, `text` and `files`, and an agent's `artifacts`.")
    error = payload_field("Its `code` and `message`.")

    class Meta:
        model = Step
        fields = [*StepStatus.Meta.fields, "input", "outcome", "error"]

    def to_representation(self, step: Step) -> dict[str, Any]:
        data = super().to_representation(step)
        data["input"] = unpacked(step, data["input"])
        data["outcome"] = unpacked(step, data["outcome"])
        if data["outcome"] and "artifacts" in data["outcome"]:
            outcome = Outcome.load(data["outcome"])
            data["outcome"] = msgspec.to_builtins(msgspec.structs.replace(outcome, artifacts=[]))
            data["outcome"]["artifacts"] = views_of_artifacts(outcome)
        return data


class InboxItemSerializer(PayloadSerializer):
    payload_fields = ("to", "message", "schema", "attachments", "comment", "answer")
    run_id = serializers.UUIDField()
    to = serializers.ListField(
        child=serializers.CharField(),
        allow_null=True,
        help_text="If it is set, only these members may decide the item. An API token is none of them.",
    )
    message = serializers.CharField(allow_null=True)
    comment = serializers.CharField(allow_null=True)
    schema = payload_field("What an answer that is data must fit.")
    attachments = serializers.SerializerMethodField(
        help_text="The `data` and `files` that came with it.",
    )
    answer = payload_field()

    class Meta:
        model = InboxItem
        fields = [
            "id",
            "run_id",
            "step",
            "kind",
            "role",
            "to",
            "asker",
            "state",
            "created_at",
            "expires_at",
            "decided_by",
            "decided_at",
            "message",
            "schema",
            "attachments",
            "comment",
            "answer",
        ]

    def get_attachments(self, item: InboxItem) -> dict[str, Any] | None:
        return _attachments(item.parts)

    def may_see(self, item: InboxItem) -> bool:
        """An actor who may decide an item may also read it."""
        return super().may_see(item) or self.context["actor"].can(inbox.right_for(item))
