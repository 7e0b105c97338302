"""What the playground can talk to. Each target starts an ordinary run, as the API or a caller would."""

from abc import ABC, abstractmethod
from typing import Any
from uuid import UUID, uuid5

from asgiref.sync import async_to_sync
from django.http import Http404

from dragoman.admin.requests import AdminRequest
from hosted import snapshots, submission
from hosted.models import HostedAgent
from plumbing.database import release_connection
from plumbing.errors import Invalid
from plumbing.ids import new_id
from plumbing.json_text import dumps
from protocol.a2a.card import Skill
from protocol.a2a.writing import WRITERS
from protocol.errors import ProtocolError
from protocol.types import Dialect, Message
from registry.models import Agent, McpServer
from workflows import definitions, manual_calls
from workflows.draft_credentials import require_binding
from workflows.models import Definition, Run
from workflows.runs import actions
from workflows.runs.reading import EventLog
from workflows.runs.starting import Origin

WRITER = WRITERS[Dialect.V10]


class Target(ABC):
    label: str  # says what kind of target this is
    query: str  # the query string that selects it
    description: str
    skills: list[Skill]
    can_choose_skill = False
    must_choose_skill = False
    skill_label = "Skill"

    def __init__(self, request: AdminRequest, name: str) -> None:
        self.actor = request.actor
        self.name = name
        self.catalog = actions.current_catalog(self.actor.account)
        self.inspected = "inspect" in request.POST
        self.exchanges: list[dict[str, str]] = []  # the A2A messages that a caller would have exchanged

    @abstractmethod
    def start(self, message: Message, skill: str) -> UUID: ...

    def answer(self, run: Run, message: Message) -> None:
        manual_calls.answer(self.actor, run, message)


class RegisteredAgentTarget(Target):
    label = "Registered agent"
    can_choose_skill = True

    def __init__(self, request: AdminRequest, name: str) -> None:
        super().__init__(request, name)
        if name not in self.catalog.agents:
            raise Http404("There is no such agent in this account.")
        card = self.catalog.agents[name].card
        self.query = f"agent={name}"
        self.description = card.description
        self.skills = card.skills

    def start(self, message: Message, skill: str) -> UUID:
        run = manual_calls.call_agent(self.actor, self.name, message, skill or None, inspected=self.inspected)
        return run.pk


class McpServerTarget(Target):
    label = "MCP server"
    can_choose_skill = True
    must_choose_skill = True
    skill_label = "Tool"

    def __init__(self, request: AdminRequest, name: str) -> None:
        super().__init__(request, name)
        if name not in self.catalog.mcp_servers:
            raise Http404("There is no such MCP server in this account.")
        listing = self.catalog.mcp_servers[name].listing
        self.query = f"mcp={name}"
        self.description = listing.instructions
        self.skills = [
            Skill(tool.name, description=tool.description, input_schema=tool.input_schema) for tool in listing.in_order
        ]

    def start(self, message: Message, skill: str) -> UUID:
        return manual_calls.call_tool(self.actor, self.name, skill, message, inspected=self.inspected).pk


class DefinitionTarget(Target):
    def __init__(self, request: AdminRequest, name: str, wants_draft: bool) -> None:
        super().__init__(request, name)
        definition = Definition.objects.filter(name=name).first() if name.isprintable() else None
        if definition is None or not (definition.draft or definition.version_id):
            raise Http404("There is no such recipe or workflow in this account.")
        self.draft = None
        if definition.draft is not None and (wants_draft or not definition.version_id):
            self.draft = (definition.kind, definition.draft)
            runnable = definitions.check_definition(self.catalog, name, *self.draft)
            require_binding(self.catalog, runnable)
            self.query = f"name={name}&draft=1"
            self.label = f"{definition.kind.title()}, draft"
        else:
            runnable = self.catalog.runnable(name)
            self.query = f"name={name}"
            self.label = f"{definition.kind.title()}, version {runnable.version}"
        self.description = runnable.spec.description
        self.skills = [runnable.skill]

    def start(self, message: Message, skill: str) -> UUID:
        return actions.start_run(self.actor, self.name, message, draft=self.draft, inspected=self.inspected).pk


class HostedAgentTarget(Target):
    """The member acts as a caller who may use every skill. The session takes the place of a key."""

    label = "Hosted agent"
    can_choose_skill = True

    def __init__(self, request: AdminRequest, name: str) -> None:
        super().__init__(request, name)
        release_connection()
        try:
            self.snapshot = async_to_sync(snapshots.snapshot_of)(self.catalog, name)
        except ProtocolError:
            raise Http404("There is no such hosted agent in this account.") from None
        self.query = f"hosted={name}"
        self.description = self.snapshot.spec.description
        self.skills = self.snapshot.card_skills
        namespace = uuid5(self.snapshot.agent.namespace, f"member {self.actor.name}")
        self.principal = snapshots.Principal(self.snapshot, self.actor.name, namespace, self.snapshot.skills, None)
        self.origin = Origin(address=request.META.get("REMOTE_ADDR", ""), user_agent="playground")

    def start(self, message: Message, skill: str) -> UUID:
        message.id = new_id()
        message.metadata = {"skillId": skill} if skill else {}
        release_connection()
        try:
            task = async_to_sync(submission.submit)(self.principal, skill or None, message, self.origin)
        except ProtocolError as error:
            # A refusal of the data has a cause that places each fault in the form.
            raise error.__cause__ or Invalid(error.message) from None
        self._show_send(message, task)
        return task.run_id

    def answer(self, run: Run, message: Message) -> None:
        if run.namespace != self.principal.namespace:
            raise Invalid("This conversation is with another agent. Start a new one.")
        message.id = new_id()
        message.task_id = run.task_id
        try:
            task = submission.answer(self.principal, actions.event_log_of(run), message, self.origin)
        except ProtocolError as error:
            raise Invalid(error.message) from None
        self._show_send(message, task)

    def show_task(self, run: Run) -> None:
        if run.namespace == self.principal.namespace:
            task = actions.event_log_of(run).a2a_task()
            self._show("GetTask", {"id": run.task_id}, WRITER.task(task))

    def _show_send(self, message: Message, task: EventLog) -> None:
        params = WRITER.send_params(message, self.origin.options, stream=False)
        self._show("SendMessage", params, {"task": WRITER.task(task.task())})

    def _show(self, method: str, params: Any, result: Any) -> None:
        """Record the request that an A2A caller would send for this, and the reply it would get."""
        envelope = {"jsonrpc": "2.0", "id": 1}
        request = dumps(envelope | {"method": method, "params": params})
        response = dumps(envelope | {"result": result})
        self.exchanges.append(
            {
                "title": f"As a caller's {method} to {self.name}",
                "request": request,
                "response": response,
            }
        )


def target_of(request: AdminRequest) -> Target | None:
    query = request.GET
    if "agent" in query:
        return RegisteredAgentTarget(request, query["agent"])
    if "mcp" in query:
        return McpServerTarget(request, query["mcp"])
    if "hosted" in query:
        return HostedAgentTarget(request, query["hosted"])
    if "name" in query:
        return DefinitionTarget(request, query["name"], "draft" in query)
    return None


def menu() -> dict[str, list[tuple[str, str]]]:
    """The label and the query string of each target, in groups. Names need no URL quoting."""
    agents = Agent.objects.values_list("name", flat=True)
    servers = McpServer.objects.values_list("name", flat=True)
    hosted_agents = HostedAgent.objects.values_list("name", flat=True)
    groups = {
        "Registered agents": [(name, f"agent={name}") for name in agents],
        "MCP servers": [(name, f"mcp={name}") for name in servers],
        "Hosted agents": [(name, f"hosted={name}") for name in hosted_agents],
        "Workflows": [],
        "Recipes": [],
    }
    drafted = set(Definition.objects.filter(draft__isnull=False).values_list("name", flat=True))
    for name, kind, version in Definition.objects.values_list("name", "kind", "version"):
        group = groups[f"{kind.title()}s"]
        if version:
            group.append((name, f"name={name}"))
        if name in drafted:
            group.append((f"{name} (draft)", f"name={name}&draft=1"))
    return {title: sorted(entries) for title, entries in groups.items() if entries}
