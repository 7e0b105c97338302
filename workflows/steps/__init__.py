"""The kinds of step. docs/internals/adding-a-step-kind.md says how to add one."""

from workflows.steps.agent import AgentStep
from workflows.steps.approval import ApprovalStep
from workflows.steps.ask import AskStep
from workflows.steps.definition import RecipeStep, WorkflowStep
from workflows.steps.event import EventStep
from workflows.steps.fail import FailStep
from workflows.steps.for_each import ForEachStep
from workflows.steps.mcp import McpStep
from workflows.steps.notify import NotifyStep
from workflows.steps.parallel import ParallelStep
from workflows.steps.repeat import RepeatStep
from workflows.steps.set import SetStep
from workflows.steps.switch import SwitchStep
from workflows.steps.wait import WaitStep

KINDS = (
    AgentStep,
    McpStep,
    RecipeStep,
    WorkflowStep,
    SetStep,
    ParallelStep,
    SwitchStep,
    ForEachStep,
    RepeatStep,
    ApprovalStep,
    AskStep,
    NotifyStep,
    WaitStep,
    EventStep,
    FailStep,
)
