import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_release_0_2"),
        ("hosted", "0001_initial"),
        ("workflows", "0004_release_0_2"),
    ]

    operations = [
        migrations.CreateModel(
            name="ChatTurn",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        help_text="Also of its message, and of any run that it starts.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "context_id",
                    models.CharField(blank=True, help_text="Empty if it starts a conversation.", max_length=200),
                ),
                (
                    "message_id",
                    models.CharField(help_text="The task's message that the reply follows.", max_length=200),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[("start", "Start"), ("answer", "Answer"), ("wait", "Wait")], max_length=6
                    ),
                ),
                (
                    "earlier_count",
                    models.PositiveIntegerField(help_text="How many messages of the transcript are not new."),
                ),
                ("previous", models.UUIDField(help_text="The turn that it has marked as continued.", null=True)),
                ("is_continued", models.BooleanField(default=False)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("abandoned", "Abandoned"),
                            ("refused", "Refused"),
                            ("failed", "Failed"),
                            ("asked", "Asked"),
                            ("pending", "Pending"),
                            ("answered", "Answered"),
                        ],
                        default="open",
                        max_length=9,
                    ),
                ),
                ("updated_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("request_key", models.CharField(help_text="Of the transcript.", max_length=64)),
                (
                    "reply_key",
                    models.CharField(blank=True, help_text="Of the transcript with the reply.", max_length=64),
                ),
                (
                    "exchange_key",
                    models.CharField(blank=True, help_text="Of the last message and the reply.", max_length=64),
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
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="workflows.run",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["request_key", "updated_at"], name="chat_request"),
                    models.Index(fields=["reply_key", "updated_at"], name="chat_reply"),
                    models.Index(fields=["exchange_key", "updated_at"], name="chat_exchange"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("definition", accounts.fields.JSONText(null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "namespace",
                    models.UUIDField(default=uuid.uuid4, help_text="The ids of its runs are derived from this."),
                ),
                (
                    "next_at",
                    models.DateTimeField(
                        help_text="Its earliest time that has been neither fired nor skipped.", null=True
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="That time, or a later one while a worker has claimed it.", null=True
                    ),
                ),
                ("last_run", models.UUIDField(null=True)),
                ("skipped", accounts.fields.JSONText(default=list)),
                (
                    "account",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.account",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "abstract": False,
                "indexes": [
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="trigger_due")
                ],
                "constraints": [models.UniqueConstraint(fields=("account", "name"), name="trigger_name")],
            },
        ),
    ]
