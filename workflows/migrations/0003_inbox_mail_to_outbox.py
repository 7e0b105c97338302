from typing import Any

from django.db import migrations


def queue_unsent_mail(apps: Any, schema_editor: Any) -> None:
    """Move the mail that 0.1.0 had not sent yet into the outbox. The next migration drops its column."""
    Member = apps.get_model("accounts", "Member")
    OutboxMessage = apps.get_model("registry", "OutboxMessage")
    items = apps.get_model("workflows", "InboxItem").objects.filter(state="open", mail_due_at__isnull=False)
    for item in items.select_related("account"):
        members = Member.objects.filter(account=item.account, role__in=_deciding_roles(item), user__is_active=True)
        recipients = list(members.exclude(user__email="").values_list("user__email", flat=True))
        if recipients:
            OutboxMessage.objects.create(
                account=item.account,
                recipients=recipients,
                topic="inbox",
                run_id=item.run_id,
                step=item.step,
                inbox_item=item.pk,
                subject=f"{item.get_kind_display()} for {item.asker}",
                text=item.message,
                link=f"/admin/@{item.account.slug}/workflows/inboxitem/{item.pk}/change/",
                link_label="Open",
            )


def _deciding_roles(item: Any) -> list[str]:
    if item.kind != "approval":
        return ["owner", "editor", "approver"]
    return ["owner", item.role]


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0002_outbox"),
        ("workflows", "0002_payloads_and_attachments"),
    ]

    operations = [migrations.RunPython(queue_unsent_mail, migrations.RunPython.noop)]
