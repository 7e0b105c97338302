"""What the engine stores with a step so that another lease can go on from there.

It is kept as JSON in `Step.memo`. A `name` gives a field's key there, which must stay as it was released.
"""

from typing import Any
from uuid import UUID

from msgspec import Struct, convert, field
from msgspec.structs import replace

from protocol.a2a.questions import Question
from protocol.mcp.client.connection import Session
from protocol.mcp.elicitation import Elicitation
from protocol.types import Part, Status
from workflows.runs.spending import Spending

# The starts of the names of two steps: one in which an MCP call stays open for a question, and the question inside it
# if that goes to the caller.
OPEN_CALL_STEP = "open-call-"
TO_CALLER_STEP = "to-caller"


class FixedTarget(Struct):
    asked_name: str  # of the target that the step names
    name: str  # of that target or one of its fallbacks


class McpSession(Struct):
    peer: int  # a checksum of the entry that opened it
    agreed: Session
    opened_at: float


class ToolCallState(Struct, omit_defaults=True):
    """A call to an MCP server's tool. The id of its task, if it has one, is the `task_id` beside it."""

    server: str
    tool: str
    session: McpSession | None = None
    rounds: int = 0
    questions: dict[str, Elicitation] = {}  # that wait for a person, by the server's key
    responses: dict[str, Any] = {}  # that are yet to be sent
    request_state: str | None = None  # to send with them
    answered_keys: list[str] = []  # of a task's questions
    cancel_requested: bool = False
    # If the server lets its state lapse, the call starts again, and a question that comes again has its answer.
    answers: list[tuple[Elicitation, dict[str, Any]]] = []
    spare_answers: list[tuple[Elicitation, dict[str, Any]]] = []
    has_new_answers: bool = False  # since the call last started


class HeldReply(Struct):
    """A call's reply that the guardrails have not let through. See `workflows.engine.guarding`."""

    step: str  # the name of the inner step whose outcome it is
    findings: str


class RetryState(Struct, omit_defaults=True):
    """The part that passes to the step's next attempt, also in a resumed run."""

    # The message id or Idempotency-Key. It is dropped only when what it was sent for is known to be over.
    idempotency_key: str = field(default="", name="key")
    # A send may have taken effect, so it is not repeated unless that is safe or asked for.
    outcome_unknown: bool = field(default=False, name="doubt")
    remote_outcome_unknown: bool = False  # the doubt is another Dragoman's own, whose task is over
    target: FixedTarget | None = None  # it may have the call or its conversation, so no other target gets the call
    is_charged: bool = False  # the call's price is paid, so an answer or a recognised repeat costs nothing
    held_reply: HeldReply | None = None

    # An agent call
    agent: str = ""
    task_id: str = ""
    context_id: str | None = None
    part_counts: dict[str, int] = {}  # of each artifact when it was first seen
    question: tuple[Status, list[Part]] | None = None  # the status that waits for an answer
    agent_questions: list[Question] = []  # what it asks. 0.1.0 stored only parts, beside the status
    seen_artifacts: list[str] = []  # the fingerprints of those that came with earlier questions
    answer: list[Part] | None = None  # that is yet to be sent
    answered: str = ""  # the fingerprint of the status that was answered last
    # A bare message that ended the task's stream, and when it came. It is the answer if the task never moves.
    closing_message: tuple[list[Part], float] | None = None

    tool_call: ToolCallState | None = None

    # An HTTP recipe
    result_at: str = ""  # the encrypted address that the service redirected to
    response: dict[str, Any] | None = None

    # A Python recipe: the text and schema of each question that its function has asked
    function_questions: list[tuple[str, dict[str, Any] | None]] = field(default_factory=list, name="questions")

    # A loop
    item_checksums: list[int] | None = field(default=None, name="items")

    def after_call(self) -> "RetryState | None":
        """What outlasts a call that is over: its MCP session, for the run's later calls."""
        call = self.tool_call
        if call is None or call.session is None:
            return None
        return RetryState(tool_call=ToolCallState(call.server, call.tool, call.session))


class Conversation(Struct):
    peer: str
    context_id: str


class TokenRequest(Struct):
    """A step waits for its caller to replace a token that has expired."""

    step: str  # the name of the step that asks
    spent_token_expiry: float


class StepState(Struct, omit_defaults=True):
    """Times are in seconds since 1970."""

    retry_state: RetryState | None = field(default=None, name="carry")

    # Tries and time
    epoch: str = ""  # of the attempts around this one, when it began or failed
    tries: int = 1
    retry_at: float | None = None
    tolerated: bool = False  # it failed, and the run went on
    timeout: float | None = None
    deadline: float | None = None
    times: dict[str, float] = {}  # what `now()` gave, by stage: see `workflows.engine.clock`

    # A side effect
    sending: bool = False  # the intent is committed, and no answer has come
    invocation: str = ""  # the id of its open audit record
    repeats: int = 0
    repeat_at: float | None = None
    may_repeat: bool = False  # an earlier send of unknown outcome may be made again
    reported: bool = False  # the run's failure named this send, so resuming may make it again

    # The call's target
    fallback: str = ""  # that is called in place of the target that the step names
    slot: str = ""  # the token of its place among the target's calls
    is_queued: bool = False

    # What the step costs
    spending: Spending | None = None
    budget_wait_began: float | None = None  # it waits for other calls to end, since they hold the rest of a budget
    budget_retry_at: float | None = None

    # Waiting for a person
    inbox_item: str = field(default="", name="item")
    active_question: str = field(default="", name="floor")  # the id of the message that asks the caller
    asked_at: float = 0
    expires_at: float | None = None
    question_timeout: float | None = None
    announce_at: list[float] = []  # when people are still to be told of the inbox item
    token_request: TokenRequest | None = None

    # Waiting for an event
    event_wait: UUID | None = None  # the id of its `EventWait`
    event: UUID | None = None  # the id of the event that it took, which is that of its audit record
    has_sought_event: bool = False  # among those that were kept before it began to wait

    # An agent call
    sent_at: float | None = None
    conversation: Conversation | None = None
    relayed_texts: list[tuple[int, int]] = []  # the length and checksum of what was passed on of each artifact
    cancel_error: str = ""

    # A gateway's call
    turn: int = 0  # which of the caller's messages is being dealt with
    has_relayed: bool = False  # the caller has had something of the agent's in this turn
    remote_task_id: str = ""  # kept after the end, since later messages may refer to the task
    cancels_passed_on: int = 0

    # A model call, or a gateway's
    adaptations: list[str] = []  # that are being tried
    busy_waits: int = 0
    busy_until: float | None = None
    without_optional_media: bool = False

    # A timer, and a loop
    wake_at: float | None = field(default=None, name="until")
    item_count: int | None = field(default=None, name="items")
    round: int = 0  # of a `repeat`, from 0

    # The plan of an `undo` or an `on_failure`
    order: int = 0  # in which the steps ended, from 1
    ordered_attempt: int = 0  # the attempt of the step that `order` is for

    @property
    def may_have_acted(self) -> bool:
        """Whether a step that has not completed may still have had its effect."""
        retry_state = self.retry_state
        if retry_state is None:
            return False
        return bool(
            retry_state.outcome_unknown or retry_state.task_id or retry_state.response or retry_state.held_reply
        )

    @property
    def outcome_unknown(self) -> bool:
        return bool(self.retry_state and self.retry_state.outcome_unknown)

    def forget_target(self) -> None:
        """Drop what holds only for the target that was tried, since a fallback takes over."""
        self.repeats = 0
        self.repeat_at = None
        self.adaptations = []
        self.busy_waits = 0
        self.busy_until = None
        self.without_optional_media = False


def is_inherited(status: str, state: StepState) -> bool:
    """Whether a later run builds on this attempt: on its result, or on its message id or remote task."""
    # A loop's checksums are no work of its own. Its iterations have their own records.
    has_sent = state.retry_state is not None and replace(state.retry_state, item_checksums=None) != RetryState()
    return status in ("completed", "skipped") or state.tolerated or has_sent


def state_of(memo: dict[str, Any]) -> StepState:
    return convert(memo, StepState)
