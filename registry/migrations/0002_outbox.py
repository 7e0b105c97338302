import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("registry", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="OutboxMessage",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "channel",
                    models.CharField(
                        blank=True, help_text="Empty for mail that goes through no channel.", max_length=64
                    ),
                ),
                (
                    "recipients",
                    accounts.fields.JSONText(default=list, help_text="Of mail that goes through no channel."),
                ),
                (
                    "topic",
                    models.CharField(
                        choices=[
                            ("notify", "A notify step"),
                            ("approval", "An approval step"),
                            ("inbox", "An inbox item"),
                            ("invitation", "An invitation"),
                            ("test", "A test"),
                            ("run_failed", "A run fails"),
                            ("approval_waiting", "An approval is waiting"),
                            ("agent_unhealthy", "An agent becomes unhealthy"),
                            ("card_held", "A changed card is held"),
                            ("budget", "A budget runs low"),
                            ("audit_head", "The audit trail has a new head"),
                        ],
                        max_length=32,
                    ),
                ),
                ("run_id", models.UUIDField(db_index=True, null=True)),
                ("step", models.TextField(blank=True)),
                ("inbox_item", models.UUIDField(null=True)),
                ("subject", models.TextField()),
                ("text", models.TextField(blank=True)),
                ("link", models.TextField(blank=True)),
                (
                    "secret_link",
                    accounts.fields.Encrypted(
                        blank=True, help_text="In place of `link`. It is erased once the message is delivered."
                    ),
                ),
                ("link_label", models.TextField(blank=True)),
                ("details", accounts.fields.JSONText(default=dict)),
                ("count", models.PositiveIntegerField(default=1, help_text="How many alerts it stands for.")),
                ("counts", accounts.fields.JSONText(default=dict, help_text="The same, by subject.")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("raised", "Raised"),
                            ("gathering", "Gathering"),
                            ("waiting", "Waiting"),
                            ("sending", "Sending"),
                            ("retrying", "Retrying"),
                            ("delivered", "Delivered"),
                            ("failed", "Failed"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="When it is tried next.", null=True
                    ),
                ),
                ("tried_at", models.DateTimeField(help_text="When the last attempt began.", null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                (
                    "delivered_to",
                    accounts.fields.JSONText(
                        default=list, help_text="The recipients that the mail server has taken it for."
                    ),
                ),
                (
                    "account",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.account",
                    ),
                ),
            ],
            options={
                "verbose_name": "message",
                "verbose_name_plural": "outbox",
                "indexes": [
                    models.Index(fields=["account", "created_at"], name="outbox_time"),
                    models.Index(fields=["account", "channel", "created_at"], name="outbox_channel"),
                    models.Index(fields=["state", "account"], name="outbox_state"),
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="outbox_due"),
                ],
            },
        ),
    ]
