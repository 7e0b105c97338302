"""An account's whole configuration at one revision, as runs see it."""

from typing import Any

from django.utils.functional import cached_property

from accounts.models import Account
from accounts.scope import scope
from plumbing import validation
from plumbing.database import releasing_connection
from protocol.a2a.card import Skill
from protocol.errors import CallError
from registry.directory import Directory
from workflows import specs
from workflows.budgets.limits import Budgets
from workflows.models import Definition, Kind, Version
from workflows.schemas import Validator

SPECS = {Kind.RECIPE: specs.AnyRecipe, Kind.WORKFLOW: specs.Workflow}


def read_spec(kind: str, definition: Any) -> specs.Recipe | specs.Workflow:
    spec_type: Any = SPECS[Kind(kind)]
    return validation.read(definition, spec_type)


class Runnable:
    """A recipe or workflow, ready to run."""

    def __init__(self, account: Account, name: str, kind: str, definition: Any, version: int | None = None) -> None:
        self.name = name
        self.kind = kind
        self.version = version
        spec = read_spec(kind, definition)
        self.spec = spec.for_account(account.slug) if isinstance(spec, specs.Recipe) else spec

    @cached_property
    def input(self) -> Validator:
        return Validator(self.spec.input_schema, self.skill.input_mode)

    @cached_property
    def output(self) -> Validator:
        return Validator(self.spec.output_schema, self.skill.output_mode)

    @cached_property
    def skill(self) -> Skill:
        spec = self.spec
        return Skill(
            id=self.name,
            name=self.name,
            description=spec.description or self.name,
            tags=spec.tags or [self.kind],
            examples=spec.examples,
            input_schema=spec.input_schema,
            output_schema=spec.output_schema,
            input_mode=f"application/vnd.dragoman.{self.name}+json",
            output_mode=f"application/vnd.dragoman.{self.name}.output+json" if spec.output_schema else "",
        )


class Catalog(Directory):
    """Adds the account's recipes and workflows to its directory of agents, models and credentials."""

    def __init__(self, account: Account, *, is_offline: bool = False) -> None:
        super().__init__(account, is_offline=is_offline)
        self._runnables: dict[tuple[str, int], Runnable] = {}

    @cached_property
    def versions(self) -> dict[str, Version]:
        """The live version of each definition, by name."""
        with scope(self.account.pk), releasing_connection():
            definitions = Definition.objects.select_related("version")
            return {definition.name: definition.version for definition in definitions if definition.version}

    @cached_property
    def as_of(self) -> int:
        """The id of the newest live version. A run stores this id to keep the versions that it started with."""
        return max((version.pk for version in self.versions.values() if version.pk), default=0)

    @cached_property
    def budgets(self) -> Budgets:
        return Budgets(self.account)

    @property
    def has_read_budgets(self) -> bool:
        return "budgets" in vars(self)

    def runnable(self, name: str, as_of: int | None = None) -> Runnable:
        """The version that was live at `as_of`. The default is the version that is live now."""
        key = (name, self.as_of if as_of is None else as_of)
        if key not in self._runnables:
            version = self.versions.get(name)
            if as_of is not None and (version is None or (version.pk or 0) > as_of):
                with scope(self.account.pk), releasing_connection():
                    version = Version.objects.filter(name=name, pk__lte=as_of).order_by("pk").last()
            if version is None:
                raise CallError("unknown_skill", f"The account has no recipe or workflow named {name}.")
            self._runnables[key] = Runnable(self.account, name, version.kind, version.definition, version.number)
        return self._runnables[key]


_catalogs: dict[int, Catalog] = {}


def cached_catalog(account_id: int, revision: int) -> Catalog | None:
    """This process's cached catalog, or None if there is none as new as `revision`."""
    catalog = _catalogs.get(account_id)
    return catalog if catalog and catalog.account.revision >= revision else None


def catalog_at(account_id: int, revision: int) -> Catalog:
    catalog = cached_catalog(account_id, revision)
    if catalog is None:
        with releasing_connection():
            catalog = Catalog(Account.objects.get(pk=account_id))
            _catalogs[account_id] = catalog
    return catalog
