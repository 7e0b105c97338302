"""The state of each step of a run, matched to the definition that the run started with."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from django.template.defaultfilters import pluralize

from dragoman.admin.runs.undoing import Undo, undos_in
from workflows import specs
from workflows.catalog import Catalog, Runnable
from workflows.engine.gateway.call import STEP as GATEWAY_STEP
from workflows.models import Run, Version
from workflows.runs import actions
from workflows.runs.intake import RunOptions
from workflows.runs.step_queries import visible_steps
from workflows.runs.undo_paths import ON_FAILURE, UNDO, name_of
from workflows.steps.agent import AgentStep
from workflows.steps.definition import RecipeStep

# An iteration of a loop has the most urgent state among its steps.
STATES_BY_URGENCY = ("undoing", "running", "waiting", "failed", "canceled", "undone", "completed", "skipped")


@dataclass
class Node:
    """A step on the page. One that the engine added, such as a model call, has no `step`."""

    path: str
    depth: int
    step: specs.Step | None = None
    role: str = ""  # "undo" or "on failure", if the step is among such steps of the shown workflow
    iterations: dict[int, str] = field(default_factory=dict)  # of a loop: the state of each index
    iteration: int = 0  # of a loop: the index that is shown

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def has_rounds(self) -> bool:
        return self.step is not None and self.step.editor.nesting == "rounds"

    @property
    def sub_workflow(self) -> str | None:
        """The name of the workflow that the step runs, if its kind runs one."""
        references = self.step.references() if self.step else ()
        return next((reference.name for reference in references if reference.kind == "workflow"), None)


class RunProgress:
    """One workflow of a run, with one iteration of each of its loops. It reads no payloads.

    `selected_path` decides which: `each/3` selects an iteration, and `child/` the inside of the
    sub-workflow that the step `child` runs.
    """

    def __init__(self, run: Run, selected_path: str = "") -> None:
        self.run = run
        self.selected_path = selected_path
        options = msgspec.convert(run.options, RunOptions)
        self.draft = options.draft
        self.gateway = options.gateway

        # These three are by step path.
        self.states: dict[str, str] = {}
        self.attempts: dict[str, int] = {}
        self.children: defaultdict[str, list[str]] = defaultdict(list)
        self._load_steps()
        self.undos: dict[str, Undo] = undos_in(self.states, self.children)
        for path, undo in self.undos.items():
            if undo.step_state and self.states[path] == "completed":
                self.states[path] = undo.step_state
        self._iteration_states = self._find_iteration_states()

        self.nodes: list[Node] = []
        self.written: dict[str, list[Any]] = {"steps": []}  # the same steps, as their author wrote them
        self.trail: list[Node] = []  # the sub-workflow steps that lead to the shown workflow
        self.top: Runnable | None = None  # what the run runs
        self.inner: Runnable | None = None  # the workflow that is shown
        catalog = actions.current_catalog(run.account)
        if self.gateway:
            self.nodes = [Node(GATEWAY_STEP, 0, AgentStep(id=GATEWAY_STEP, agent=self.gateway))]
            self.written = {"steps": [{"id": GATEWAY_STEP, "agent": self.gateway}]}
        elif run.name and not run.erased_at:
            self.top = self._show_definition(catalog, run.name, "")
            self.inner = self.top
        self._enter_sub_workflows(catalog)
        if not self.trail:
            defined = {ON_FAILURE, *(node.path for node in self.nodes)}
            added = [Node(path, 0) for path in self.children[""] if path not in defined]
            self.nodes = added + self.nodes

    def _load_steps(self) -> None:
        steps = visible_steps(self.run).order_by("path", "attempt")
        for path, attempt, status in steps.values_list("path", "attempt", "status"):
            self.states[path] = status
            self.attempts[path] = attempt
        for path in self.states:
            self.children[path.rpartition("/")[0]].append(path)

        # A step whose unfinished inner steps all wait is shown as waiting too.
        unfinished = {path for path, state in self.states.items() if state in ("running", "waiting")}
        leaves = unfinished - {ancestor for path in unfinished for ancestor in _ancestors(path)}
        running = set()
        for path in leaves:
            if self.states[path] == "running":
                running.update([path, *_ancestors(path)])
        for path in unfinished - running:
            self.states[path] = "waiting"

    def _find_iteration_states(self) -> defaultdict[str, dict[int, str]]:
        """By the path of each loop, the state of each of its iterations."""
        loops: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for parent_path, paths in self.children.items():
            loop_path, _, index = parent_path.rpartition("/")
            if loop_path and index.isdecimal():
                states = [self.states[path] for path in paths]
                loops[loop_path][int(index)] = min(states, key=STATES_BY_URGENCY.index)
        # An undo that is under way may be at any depth of an iteration.
        for path, undo in self.undos.items():
            for ancestor in _ancestors(path) if undo.is_under_way else ():
                loop_path, _, index = ancestor.rpartition("/")
                if index.isdecimal():
                    loops[loop_path][int(index)] = "undoing"
        return loops

    def _show_definition(self, catalog: Catalog, name: str, prefix: str) -> Runnable:
        """Set the nodes from this recipe or workflow, at the version that the run uses."""
        if self.draft and name == self.run.name:
            kind, definition = self.draft
            runnable = Runnable(catalog.account, name, kind, definition)
        else:
            runnable = catalog.runnable(name, self.run.as_of)
            definition = Version.objects.get(name=name, number=runnable.version or 0).definition
        if isinstance(runnable.spec, specs.Workflow):
            self.nodes = list(self._nodes_of(runnable.spec.steps, prefix, 0))
            self.nodes += self._nodes_of(runnable.spec.on_failure, f"{prefix}{ON_FAILURE}/", 0, "on failure")
            self.written = {"steps": definition["steps"], "on_failure": definition.get("on_failure", [])}
        else:
            self.nodes = [Node(prefix + name, 0, RecipeStep(id=name, recipe=name))]
            self.written = {"steps": [{"id": name, "recipe": name}]}
        return runnable

    def _enter_sub_workflows(self, catalog: Catalog) -> None:
        """Follow the selected path into each sub-workflow that has started."""
        for node in self.nodes:
            is_on_path = node.path in self.states and self.selected_path.startswith(f"{node.path}/")
            is_in_its_undo = f"{self.selected_path}/".startswith(f"{node.path}/{UNDO}/")
            if is_on_path and node.sub_workflow and not is_in_its_undo:
                self.trail.append(node)
                self.inner = self._show_definition(catalog, node.sub_workflow, f"{node.path}/")
                self._enter_sub_workflows(catalog)
                return

    def _nodes_of(self, steps: list[specs.Step], prefix: str, depth: int, role: str = "") -> Iterator[Node]:
        for step in steps:
            node = Node(prefix + step.id, depth, step, role)
            if step.is_loop:
                node.iterations = dict(sorted(self._iteration_states[node.path].items()))
                node.iteration = self._iteration_to_show(node)
            yield node
            for branch in step.branches():
                segment = node.iteration if step.is_loop else branch.name
                yield from self._nodes_of(branch.steps, f"{node.path}/{segment}/", depth + 1, role)
            yield from self._nodes_of(step.undo, f"{node.path}/{UNDO}/", depth + 1, "undo")

    def _iteration_to_show(self, loop: Node) -> int:
        """The selected iteration, or else the most urgent one. Of rounds, it is the last, which later steps see."""
        prefix = f"{loop.path}/"
        index = self.selected_path.removeprefix(prefix).partition("/")[0]
        if self.selected_path.startswith(prefix) and index.isdecimal() and len(index) < 10:
            return int(index)
        states = loop.iterations
        if loop.has_rounds and "undoing" not in states.values():
            return max(states, default=0)
        return min(states, key=lambda number: STATES_BY_URGENCY.index(states[number]), default=0)

    @property
    def nearest(self) -> Node | None:
        """The innermost node that is selected or contains the selected step."""
        for node in reversed(self.nodes):
            if f"{self.selected_path}/".startswith(f"{node.path}/"):
                return node
        return None

    @property
    def selected(self) -> Node | None:
        """The step whose details are shown. It may be one that the diagram does not draw."""
        nearest = self.nearest
        is_drawn = nearest is not None and nearest.path == self.selected_path
        if self.selected_path in self.states and not is_drawn:
            return Node(self.selected_path, 0)
        if nearest is None and self.trail:
            return self.trail[-1]
        return nearest

    def steps_inside(self, node: Node) -> list[str]:
        """The paths of the steps that the engine added directly inside a step, such as a model's turns."""
        if node.sub_workflow:
            return []
        return [path for path in self.children[node.path] if name_of(path) != UNDO]

    def diagram(self) -> dict[str, Any]:
        nodes = {node.step.id: node for node in self.nodes if node.step}
        return {
            "workflow": self.written,
            "paths": {step_id: node.path for step_id, node in nodes.items()},
            "states": {
                step_id: {"state": self.states.get(node.path), "note": self._note(node)}
                for step_id, node in nodes.items()
            },
            "selected": self.nearest and self.nearest.name,
        }

    def _note(self, node: Node) -> str:
        if node.path in self.undos:
            return self.undos[node.path].label
        if node.iterations:
            noun = "round" if node.has_rounds else "item"
            note = f"index {node.iteration} · {len(node.iterations):,} {noun}{pluralize(node.iterations)}"
            failed = Counter(node.iterations.values())["failed"]
            return f"{note} · {failed:,} failed" if failed else note
        attempt = self.attempts.get(node.path, 1)
        return f"attempt {attempt}" if attempt > 1 else ""


def _ancestors(path: str) -> list[str]:
    return [path[:index] for index, character in enumerate(path) if character == "/"]
