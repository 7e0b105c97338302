"""The base classes of recipes, workflows and steps. Each kind is a subclass, in `recipes` or `steps`.

The checks and the engine use a kind only through these methods. Paths are relative to the step or the recipe.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from msgspec import UNSET, Meta, Struct, field

from plumbing.errors import Path, Problem
from plumbing.validation import Duration, Identifier
from registry.specs import Env
from workflows.editor_forms import Editor
from workflows.kinds import KindFamily

if TYPE_CHECKING:
    from workflows.catalog import Runnable
    from workflows.checks.scopes import Known, Scope
    from workflows.engine.attempts import Attempt
    from workflows.engine.frames import Frame
    from workflows.engine.leases import StepRecord
    from workflows.runs.outcomes import Outcome
    from workflows.schemas import Shape

Schema = dict[str, Any]


class Reference(NamedTuple):
    """A name that must exist in the account."""

    path: Path
    kind: Literal[
        "agent",
        "skill",
        "MCP server",
        "tool",
        "recipe",
        "workflow",
        "definition",  # a recipe or a workflow
        "model",
        "credential",
        "function",
        "channel",
        "guardrail",
    ]
    name: str  # for a skill, AGENT/SKILL. For a tool, SERVER/TOOL, or SERVER/ for all of the server's


class Retry(Struct, forbid_unknown_fields=True):
    attempts: Annotated[int, Meta(ge=1, le=100)] = 1
    backoff: Duration = field(default_factory=lambda: Duration(1))


class Policy(Struct, forbid_unknown_fields=True, kw_only=True):
    """The retry, timeout and error settings of a step, or a workflow's defaults for its steps."""

    retry: Retry | None = None
    timeout: Duration | None = None
    on_error: Literal["stop", "skip"] | None = None


class AnyStep(KindFamily):
    __slots__ = ()

    noun = "step"
    table = "workflows.steps.KINDS"


class Branch(NamedTuple):
    """A list of steps directly inside a step."""

    path: Path  # in the definition
    name: str  # the branch's part of a step's path in a run. Empty for a loop, which uses the iteration's number
    steps: list["Step"]


class Step(Policy, AnyStep, kw_only=True):
    key: ClassVar[str]  # the key that makes a step one of this kind
    editor: ClassVar[Editor]
    takes_null: ClassVar[bool] = False  # whether null is a value for that key
    # Whether the step may have outside effects. A workflow's default retry and timeout apply only to such steps.
    is_call: ClassVar[bool] = False
    # Whether its outcome comes from outside the engine, so that a test mocks it and a replay takes it from the record.
    is_external: ClassVar[bool] = False
    needs_answer: ClassVar[bool] = True  # if not, an external step needs no mock
    is_to_a_person: ClassVar[bool] = False  # if so, a replay keeps its answer although its wording has changed
    usual_output: ClassVar[dict[str, Any]] = {}  # the fields that a mock may leave out
    is_loop: ClassVar[bool] = False  # whether the inner steps repeat
    # In seconds. If a kind has a default timeout, time spent waiting for a person does not count toward the timeout.
    default_timeout: ClassVar[float | None] = None
    view_fields: ClassVar[tuple[str, ...]] = ()  # this kind's extra fields of `steps.ID`

    id: Identifier
    description: str = ""
    condition: str | bool = field(default=True, name="if")
    undo: "Steps" = []  # for when the step has completed, and the run then fails or is canceled

    def run(self, attempt: "Attempt", frame: "Frame") -> "Outcome":
        raise NotImplementedError

    def templates(self) -> dict[str, Any]:
        """The values that are rendered, under the keys that they are written with."""
        return {}

    def check(self, frame: "Frame") -> None:
        """Raise StepError for a value that `run` would refuse to send. A rehearsal calls this in place of `run`."""

    def terms(self) -> dict[str, Any]:
        """The keys that are not rendered, and that say who may answer the step, and how. A replay compares them."""
        return {}

    def conditions(self) -> Iterable[tuple[Path, str | bool]]:
        return [(("if",), self.condition)]

    def references(self) -> Iterable[Reference]:
        return ()

    def problems(self) -> Iterable[Problem]:
        """The problems that can be found without looking at other steps or at the account."""
        return ()

    def type_problems(self, scope: "Scope", known: "Known") -> Iterable[Problem]:
        """The problems of values that are certain to have the wrong type or fields."""
        return ()

    def output_shape(self, scope: "Scope", known: "Known") -> "Shape":
        return scope.shape(None)

    def branches(self) -> Iterable[Branch]:
        return ()

    def visible_branches(self, record: "StepRecord | None") -> list[Branch]:
        """The branches whose steps later steps can see, under their names in the run."""
        return [] if self.is_loop else list(self.branches())

    def closing_conditions(self) -> Iterable[tuple[Path, str | bool]]:
        """The conditions that are evaluated after the inner steps, and so can see them."""
        return ()

    def inner_scope(self, scope: "Scope") -> "Scope":
        """The names that expressions can use in the step's branches."""
        return scope

    def width(self, branch_widths: list[int]) -> int:
        """The most inner steps that can run at once."""
        return max(branch_widths, default=1)


if TYPE_CHECKING:
    Steps = list[Step]
else:
    Steps = list[AnyStep]  # so that validation picks each step's class


def walk(steps: list[Step], path: Path = ("steps",)) -> Iterator[tuple[Path, Step]]:
    """Every step at any depth, in the order written, with its path in the definition."""
    for index, step in enumerate(steps):
        yield (*path, index), step
        for branch in step.branches():
            yield from walk(branch.steps, (*path, index, *branch.path))
        yield from walk(step.undo, (*path, index, "undo"))


class Definition(Struct, forbid_unknown_fields=True, kw_only=True):
    """What recipes and workflows have in common."""

    description: str = ""
    examples: list[str] = []
    tags: list[str] = []
    input_schema: Schema | None = None
    output_schema: Schema | None = None
    output: Any = UNSET
    text: str | None = None
    files: Any = UNSET

    def references(self) -> Iterable[Reference]:
        return ()


class Test(Struct, forbid_unknown_fields=True):
    name: str = ""
    input: Any = UNSET
    text: str | None = None
    expect: Any = UNSET  # a subset of the output
    error: str | None = None  # or the code that it must fail with


class MockError(Struct, forbid_unknown_fields=True):
    code: str
    message: str = "A mock's error."


class Mock(Struct, forbid_unknown_fields=True):
    """What a step gives in a test."""

    output: Any = UNSET
    text: str | None = None
    files: Any = None
    error: MockError | None = None


class WorkflowTest(Test):
    """Steps are named by id. One inside a sub-workflow follows the step that calls it: `order/pay`."""

    mocks: dict[str, Mock | list[Mock]] = {}
    steps: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}  # a subset of what each was sent, and how it ended
    now: str | None = None  # the time at which the run begins
    caller: str = "test"
    metadata: dict[str, Any] = {}


class Workflow(Definition, kw_only=True):
    steps: Steps
    defaults: Policy = field(default_factory=Policy)
    on_failure: Steps = []
    tests: list[WorkflowTest] = []

    def walk(self) -> Iterator[tuple[Path, Step]]:
        yield from walk(self.steps)
        yield from walk(self.on_failure, ("on_failure",))

    def references(self) -> Iterator[Reference]:
        for path, step in self.walk():
            for reference in step.references():
                yield reference._replace(path=path + reference.path)


class AnyRecipe(KindFamily):
    __slots__ = ()

    noun = "recipe"
    table = "workflows.recipes.KINDS"


class Recipe(Definition, AnyRecipe, kw_only=True):
    key: ClassVar[str]  # the key that makes a recipe one of this kind
    editor: ClassVar[Editor]
    takes_null: ClassVar[bool] = False  # whether null is a value for that key
    is_pure: ClassVar[bool] = False  # whether the recipe only computes, so that its tests call nothing outside
    keeps_files: ClassVar[bool] = False  # whether the result keeps its files when `output` maps the result
    output_names: ClassVar[dict[str, Schema]] = {}  # extra names that `output`, `text` and `files` can use

    tests: list[Test] = []

    def run(self, attempt: "Attempt", runnable: "Runnable", frame: "Frame") -> "Outcome":
        """The raw result, before `output` maps it."""
        raise NotImplementedError

    def finish(self, attempt: "Attempt") -> None:
        """Called once the result has been mapped and checked."""

    def templates(self) -> dict[str, Any]:
        """The values that are rendered, under the keys that they are written with."""
        return {}

    def result_template(self) -> Any:
        """The template that gives the raw result, or UNSET if the kind has no such template."""
        return UNSET

    def problems(self) -> Iterable[Problem]:
        """The problems that can be found without looking at the account."""
        return ()

    def credential_use(self) -> tuple[str | None, str | Env] | None:
        """The name of the credential that the recipe sends, and the address that receives the credential."""
        return None

    def for_account(self, slug: str) -> Self:
        """The recipe with whatever the installation adds to it."""
        return self
