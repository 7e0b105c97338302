"""What an account's configuration would be after a bundle. The sections fill it in."""

from dataclasses import dataclass, field
from typing import Any

from accounts.roles import Actor
from plumbing.errors import Problem
from workflows.catalog import Catalog
from workflows.expectations import Result

TestResults = dict[tuple[str, str], list[Result]]  # by a recipe's name and text


@dataclass
class Proposal:
    """The objects in `after` are not saved yet, which is enough to check and test them."""

    actor: Actor
    before: Catalog
    after: Catalog
    prune: bool
    # The next two are keyed by a section's name, and then by an object's name.
    entries: dict[str, dict[str, Any]]  # as the bundle gives them
    objects: dict[str, dict[str, Any]]  # all that the account would have
    failed_tests: dict[str, list[Problem]] = field(default_factory=dict)  # by each change that they hold up
