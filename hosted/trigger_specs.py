"""The shape of a trigger, as bundles, the admin and the API all write it."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import UNSET, Struct, field

from plumbing.validation import Duration, Name, Rate
from workflows.event_specs import EventSpec


class TriggerWebhook(Struct, forbid_unknown_fields=True):
    signature: Literal["standard", "github", "stripe", "slack", "token"]
    credential: Name
    id: str | None = None  # an expression that tells one delivery from another, in place of the scheme's own id


class TriggerSpec(Struct, forbid_unknown_fields=True):
    """It has one of `schedule`, `every` and `webhook`, and one of `run` and `event`."""

    description: str = ""
    enabled: bool = True

    schedule: str | None = None
    every: Duration | None = None
    timezone: str = "UTC"
    overlap: bool = False

    webhook: TriggerWebhook | None = None
    rate_limit: Rate | None = None

    condition: str | bool = field(default=True, name="if")
    run: Name | None = None
    event: EventSpec | None = None
    input: Any = UNSET


class SkippedTimes(Struct):
    """Times in a row at which a schedule started nothing."""

    reason: str
    first: datetime
    count: int
    after_run: UUID | None  # the schedule's last run before them
