from audit.retention import cutoffs
from plumbing.tasks import periodic_task
from registry.channels import alerts, heads, outbox, sending


@periodic_task("registry.send_messages", seconds=0.5, only_if=sending.is_any_due)
def send_messages() -> None:
    sending.send_due()


@periodic_task("registry.gather_alerts", seconds=1, only_if=alerts.is_any_raised)
def gather_alerts() -> None:
    alerts.gather_all()


@periodic_task("registry.queue_audit_heads", seconds=2, only_if=heads.is_any_due)
def queue_audit_heads() -> None:
    heads.queue_due()


@periodic_task("registry.delete_old_messages", seconds=600)
def delete_old_messages() -> None:
    outbox.delete_old(list(cutoffs()))
