"""The `approval` step: wait for a member to approve or reject."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from plumbing.errors import Problem
from plumbing.validation import Duration, Name
from protocol.types import Part
from registry.channels.configuration import recipient_problems
from workflows import expressions
from workflows.checks.scopes import Known, Scope, record
from workflows.editor_forms import Editor, Field
from workflows.engine import human_input
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.runs.outcomes import Outcome, StepError
from workflows.schemas import Shape
from workflows.specs import Reference, Step


class Approval(Struct, forbid_unknown_fields=True):
    """What the key `approval` holds, in a step or in a prompt's tool. Paths begin with that key."""

    message: str
    role: Literal["approver", "owner"] = "approver"
    expires: Duration | None = None
    to: list[str] | str | None = None  # an address or a list of them, which expressions may give
    channel: Name | None = None

    def templates(self) -> dict[str, Any]:
        return {"approval": {"message": self.message, "to": self.to}}

    def references(self) -> Iterator[Reference]:
        if self.channel:
            yield Reference(("approval", "channel"), "channel", self.channel)

    def problems(self) -> list[Problem]:
        is_computed = any(expressions.templates(self.to))
        return [] if self.to is None or is_computed else _address_problems(self.to)

    def request(self, attempt: Attempt, frame: Frame, note: str = "", attachments: Sequence[Part] = ()) -> Outcome:
        """Wait for the decision. The person reads `note` after the message."""
        message = frame.text("approval.message", self.message)
        return human_input.approval(
            attempt,
            frame.name,
            "\n\n".join(filter(None, [message, note])),
            role=self.role,
            expires=self.expires,
            to=self.named_members(frame),
            channel=self.channel,
            attachments=attachments,
        )

    def named_members(self, frame: Frame) -> list[str] | None:
        if self.to is None:
            return None
        to = frame.value("approval.to", self.to)
        problems = _address_problems(to)
        if problems:
            raise StepError("invalid_input", str(problems[0]))
        return [address.lower() for address in (to if isinstance(to, list) else [to])]


class ApprovalStep(Step, kw_only=True):
    key = "approval"
    editor = Editor(
        label="Approval",
        icon="how_to_reg",
        group="People",
        help="Wait for a member to approve or reject",
        initial={"message": ""},
        summary=(("approval", "message"),),
        color="amber",
        fields=(
            Field(("approval", "message"), "Message", "template", placeholder="What is to be decided"),
            Field(
                ("approval", "role"),
                "Who decides",
                "choice",
                choices=((None, "An approver or an owner"), ("owner", "An owner")),
            ),
            Field(("approval", "expires"), "Expires after", "duration", placeholder="Never, or such as 2d"),
            Field(("approval", "channel"), "Also tell this channel", "channel"),
            Field(
                ("approval", "to"),
                "Only these members decide",
                "texts",
                placeholder="A member's email address",
                help="With none, any member who has the role may decide.",
            ),
        ),
        empty_messages={("approval", "to"): "Give a member's email address."},
    )
    is_external = True
    is_to_a_person = True
    usual_output = {"by": "someone@example.com", "at": "2030-01-01T00:00:00+00:00", "comment": ""}

    approval: Approval

    def templates(self) -> dict[str, Any]:
        return self.approval.templates()

    def references(self) -> Iterator[Reference]:
        return self.approval.references()

    def problems(self) -> list[Problem]:
        return self.approval.problems()

    def output_shape(self, scope: Scope, known: Known) -> Shape:
        return scope.shape(record({"by": {}, "at": {}, "comment": {}}))

    def terms(self) -> dict[str, Any]:
        expires = self.approval.expires
        return {"role": self.approval.role, "expires": expires and float(expires)}

    def check(self, frame: Frame) -> None:
        self.approval.named_members(frame)

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        return self.approval.request(attempt, frame)


def _address_problems(to: Any) -> list[Problem]:
    path = ("approval", "to")
    if not to:  # Going on would let every approver decide.
        return [Problem("It names nobody. Give at least one email address.", path)]
    if isinstance(to, list):
        return list(recipient_problems(to, path))
    return [problem._replace(path=path) for problem in recipient_problems([to], path)]
