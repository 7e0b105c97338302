from hosted.a2a import push
from hosted.chat import turns
from hosted.triggers import schedules
from plumbing.tasks import periodic_task


@periodic_task("hosted.deliver_webhooks", seconds=0.25, only_if=push.is_any_due)
def deliver_webhooks() -> None:
    push.deliver_due()


@periodic_task("hosted.fire_schedules", seconds=0.5, only_if=schedules.is_any_due)
def fire_schedules() -> None:
    schedules.fire_due()


@periodic_task("hosted.delete_old_chat_turns", seconds=3600)
def delete_old_chat_turns() -> None:
    turns.delete_old()
