"""The forms of hosted agents, callers and keys."""

from operator import attrgetter
from typing import Any

from django import forms
from django.db.models import Count

from accounts.roles import Actor
from dragoman.admin.base import show_problems
from dragoman.admin.forms import (
    ConcurrentEditForm,
    EntryForm,
    expiry_field,
    guardrails_field,
    names_in_section,
    offer_guardrails,
    set_choices,
    text_field,
    validate_name,
    with_form_values,
)
from dragoman.admin.registry.fields import BudgetField, MappingField
from dragoman.bundles.apply import apply_caller
from hosted import snapshots
from hosted.models import Caller, HostedAgent
from hosted.publishing import DEFAULT_CALLER
from plumbing.errors import Invalid
from protocol.a2a.card import Skill
from workflows.runs.actions import current_catalog

GATEWAY_SKILLS_NOTE = (
    "A gateway refuses a message that names another skill, but it cannot tell what a message asks for in prose. "
    "If the agent reads prose, this limit is no barrier."
)


def skills_of(agent: HostedAgent) -> list[Skill]:
    snapshot = snapshots.load(current_catalog(agent.account), agent.name)
    return snapshot.card_skills if snapshot else []


class HostedAgentForm(EntryForm):
    section = "hosted"
    keys = (
        "title",
        "description",
        "skills",
        "agent",
        "model",
        "public",
        "rate_limit",
        "budget",
        "guardrails",
        "require_mcp_tasks",
    )
    advanced_fields = (
        "title",
        "description",
        "model",
        "public",
        "rate_limit",
        "budget",
        "issuer",
        "audience",
        "require_mcp_tasks",
    )

    name = text_field("Name", "The last part of its address. It cannot be changed later.", required=True)
    agent = forms.ChoiceField(
        label="Gateway to",
        required=False,
        help_text="Callers talk to this registered agent as if directly, under your keys, limits and audit.",
    )
    skills = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="The recipes and workflows that callers may run. A gateway has its agent's skills instead.",
    )
    guardrails = guardrails_field()
    title = text_field("Title", "Optional: its name on the card.")
    description = text_field("Description", "Optional: by default, its skills' descriptions.")
    model = forms.ChoiceField(required=False, help_text="Reads callers' prose into a skill and its input.")
    public = forms.BooleanField(label="Anyone may call it, without a key", required=False)
    rate_limit = text_field("Limit for each address without a key", placeholder="60/m")
    budget = BudgetField("Budget for all its callers")
    issuer = text_field(
        "OIDC issuer",
        "Optional: it also takes this issuer's tokens, from callers that have a subject or claims.",
    )
    audience = text_field("OIDC audience", "What those tokens must be made out to. Separate several with spaces.")
    require_mcp_tasks = forms.MultipleChoiceField(
        label="Skills that require MCP tasks",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="For skills that may wait for days. An MCP client that does not support tasks is refused.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # The current skills come first, so that saving keeps their order.
        current = self.initial.get("skills", []) if self.obj else []
        skills = [*current, *names_in_section("workflows"), *names_in_section("recipes")]
        set_choices(self.fields["skills"], dict.fromkeys(skills))
        if self.obj and self.obj.spec.agent:
            skills = [*(skill.id for skill in skills_of(self.obj)), *self.obj.spec.require_mcp_tasks]
        set_choices(self.fields["require_mcp_tasks"], dict.fromkeys(skills))
        set_choices(self.fields["agent"], names_in_section("agents"), ("", "No agent"))
        set_choices(self.fields["model"], names_in_section("models"), ("", "None"))
        offer_guardrails(self)
        self.fields["rate_limit"].widget.attrs["data-when"] = "public true"

    def initial_from(self, definition: dict[str, Any]) -> dict[str, Any]:
        oidc = super().initial_from(definition.get("oidc") or {})
        if isinstance(oidc.get("audience"), list):
            oidc["audience"] = " ".join(oidc["audience"])
        return definition | oidc | {"budget": BudgetField().as_text(definition.get("budget"))}

    def entry(self) -> dict[str, Any]:
        entry = super().entry()
        oidc = {"issuer": self.cleaned_data["issuer"], "audience": self.cleaned_data["audience"]}
        audiences = oidc["audience"].split()
        if len(audiences) > 1:
            oidc["audience"] = audiences
        # An unchanged field's text may stand for an `{env: NAME}`, or be one audience with a space.
        for key, stored in (entry.get("oidc") or {}).items():
            if key not in self.changed_data:
                oidc[key] = stored
        return with_form_values(entry, {"oidc": oidc if any(oidc.values()) else None})

    def show_errors(self, error: Invalid) -> None:
        """The keys under `oidc` are top-level fields of this form."""
        oidc_path = (self.section, self.entry_name, "oidc")
        super().show_errors(Invalid(*(problem.seen_from(*oidc_path) for problem in error.problems)))


class CallerForm(ConcurrentEditForm):
    name = text_field("Name", "The partner or program that calls. Its tasks outlive its keys.", required=True)
    skills = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none chosen, it may use them all.",
    )
    rate_limit = text_field("Rate limit", "Optional: such as 10/s, 600/m or 5000/d.")
    budget = BudgetField()
    subject = text_field("OIDC subject", "Optional: the sub claim of its tokens.")
    claims = MappingField(
        "OIDC claims",
        "In place of a subject, such as groups: support. Each person whose token has them all calls as this caller.",
    )
    priority = forms.IntegerField(required=False, help_text="If a token matches several callers, the highest wins.")

    def __init__(self, agent: HostedAgent, caller: Caller | None, data: Any) -> None:
        self.definition = caller.definition if caller else {}
        claims_text = self.base_fields["claims"].as_text(self.definition.get("claims"))  # type: ignore[attr-defined]
        budget_text = BudgetField().as_text(self.definition.get("budget"))
        super().__init__(data, initial=self.definition | {"claims": claims_text, "budget": budget_text})
        self.agent = agent
        self.caller = caller
        set_choices(self.fields["skills"], [skill.id for skill in skills_of(agent)])
        if agent.spec.agent:
            self.fields["skills"].help_text += f" {GATEWAY_SKILLS_NOTE}"
        if caller:
            self.stored_state = caller.definition
            del self.fields["name"]
        if not agent.spec.oidc:
            for name in ("subject", "claims", "priority"):
                del self.fields[name]

    def clean_name(self) -> str:
        name = validate_name(self.cleaned_data["name"])
        if self.agent.callers.filter(name=name).exists():
            raise forms.ValidationError("Another caller has this name.")
        return name

    def save(self, actor: Actor) -> str | None:
        """Return the caller's name, or None if the form has errors."""
        if not self.is_valid():
            return None
        name = self.caller.name if self.caller else self.cleaned_data["name"]
        changed = {key: self.cleaned_data[key] for key in self.changed_data if key != "name"}
        try:
            apply_caller(actor, self.agent.name, name, with_form_values(self.definition, changed))
        except Invalid as error:
            show_problems(self, error)
            return None
        return name


class KeyForm(forms.Form):
    caller = forms.ChoiceField(label="For the caller")
    expires = expiry_field()

    def __init__(self, agent: HostedAgent, data: Any = None) -> None:
        super().__init__(data)
        callers = agent.callers.annotate(key_count=Count("keys")).order_by("name")
        names = [caller.name for caller in callers]
        if len(names) < 2:
            set_choices(self.fields["caller"], names or [DEFAULT_CALLER])
            return
        # Callers have different rights, so none is chosen merely because its name comes first.
        set_choices(self.fields["caller"], names, ("", "Choose a caller"))
        newest = max(callers, key=attrgetter("pk"))
        if not newest.key_count:
            self.initial["caller"] = newest.name
