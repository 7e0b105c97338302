"""What a run tells people: a step's message to a channel, and the alert of its own failure."""

from functools import partial
from uuid import UUID

from accounts.models import Account
from audit.previews import masked
from plumbing.database import releasing_connection
from protocol.types import TERMINAL, State
from registry.channel_models import Topic
from registry.channels import alerts, outbox
from registry.channels.notices import Notice, admin_page, shortened
from registry.directory import find
from workflows.engine.attempts import Attempt
from workflows.engine.effects import SideEffect
from workflows.engine.execution import Execution
from workflows.runs.outcomes import Failure

LONGEST_CODE = 40


def run_page(account: Account, run_id: UUID) -> str:
    return admin_page(account, f"workflows/run/{run_id}/change/")


def send(attempt: Attempt, channel: str, topic: Topic, notice: Notice) -> str:
    """Put a message into the outbox, and return its id. That is the attempt's key, so a repeat adds nothing."""
    execution = attempt.execution
    preview = masked(f"{notice.subject}: {notice.text}")
    side_effect = SideEffect(attempt, idempotent=True, kind="channel", agent=channel, input_preview=preview)

    @releasing_connection()
    def add_to_outbox() -> None:
        find(execution.catalog.channels, "channel", channel)
        outbox.add(execution.catalog.account, channel, topic, notice, UUID(attempt.idempotency_key))

    side_effect.send(partial(execution.journal.patiently, add_to_outbox))
    side_effect.close(State.COMPLETED, output_preview="The message is in the outbox.")
    return attempt.idempotency_key


def alert_of_failure(execution: Execution, failure: Failure) -> None:
    """Add the alert to the commit that ends the run, so that neither is stored without the other. Hold the lock."""
    lease = execution.lease
    catalog = execution.catalog
    # Whoever tries a draft, or calls an agent by hand, is watching.
    if failure.state != State.FAILED or lease.options.draft or not alerts.subscribers(catalog, Topic.RUN_FAILED):
        return
    name = lease.options.gateway or lease.name
    subject = f"A run of {name}" if name else "A run"
    notice = Notice(
        subject=f"{subject} failed with {shortened(failure.code, LONGEST_CODE)}",
        text=masked(f"Step {failure.step}: {failure.message}" if failure.step else failure.message),
        link=run_page(catalog.account, lease.run_id),
        link_label="Open the run",
        details={"name": name, "code": masked(failure.code), "step": failure.step},
        run_id=lease.run_id,
    )

    def raise_unless_canceled() -> None:
        if lease.state not in TERMINAL:  # A cancel may have come before this commit.
            alerts.raise_alert(catalog, Topic.RUN_FAILED, notice)

    execution.journal.edit().extras.append(raise_unless_canceled)
