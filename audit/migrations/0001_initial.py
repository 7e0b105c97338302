import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Total",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("direction", models.CharField(max_length=8)),
                ("status", models.CharField(max_length=16)),
                ("bucket", models.SmallIntegerField(help_text="An index into `tallies.BOUNDS_MS`, or one past it.")),
                ("calls", models.BigIntegerField()),
                ("total_ms", models.BigIntegerField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("direction", "status", "bucket"), name="total_once")],
            },
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("actor", models.TextField()),
                ("action", models.CharField(max_length=32)),
                ("kind", models.CharField(max_length=32)),
                ("name", models.TextField()),
                ("before", accounts.fields.JSONText(null=True)),
                ("after", accounts.fields.JSONText(null=True)),
                (
                    "tag",
                    models.CharField(db_default="", help_text="Shows that this installation wrote it.", max_length=32),
                ),
                (
                    "sequence",
                    models.BigIntegerField(help_text="Its place in the account's chain, once it is sealed.", null=True),
                ),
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
                "indexes": [
                    models.Index(
                        condition=models.Q(("sequence__isnull", True)), fields=["account", "id"], name="change_unsealed"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "log",
                    models.CharField(choices=[("invocations", "Invocations"), ("changes", "Changes")], max_length=12),
                ),
                ("number", models.BigIntegerField()),
                ("size", models.BigIntegerField(help_text="How many records the chain holds up to here.")),
                ("head", models.CharField(help_text="The hash of the previous head and these entries.", max_length=64)),
                ("sealed_at", models.DateTimeField()),
                (
                    "purged_before",
                    models.DateTimeField(help_text="Calls begun before this may have lost their payloads.", null=True),
                ),
                ("entries", models.BinaryField(help_text="The id and digest of each record that it adds.")),
                ("statement", models.TextField()),
                (
                    "tag",
                    models.CharField(
                        db_default="",
                        help_text="Only the newest has one, which shows that none is lost.",
                        max_length=32,
                    ),
                ),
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
                "indexes": [models.Index(fields=["account", "log", "size"], name="checkpoint_size")],
                "constraints": [models.UniqueConstraint(fields=("account", "log", "number"), name="checkpoint_number")],
            },
        ),
        migrations.CreateModel(
            name="Invocation",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "direction",
                    models.CharField(choices=[("inbound", "Inbound"), ("outbound", "Outbound")], max_length=8),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("agent", "Agent"), ("model", "Model"), ("http", "HTTP")],
                        default="agent",
                        max_length=5,
                    ),
                ),
                ("agent", models.CharField(max_length=64)),
                ("skill", models.TextField(blank=True)),
                ("caller", models.TextField(blank=True)),
                ("address", models.TextField(blank=True, help_text="Where an outbound call went.")),
                ("source_ip", models.CharField(blank=True, max_length=64)),
                ("user_agent", models.TextField(blank=True)),
                ("dialect", models.CharField(blank=True, max_length=3)),
                ("run_id", models.UUIDField(null=True)),
                ("step", models.TextField(blank=True)),
                ("task_id", models.TextField(blank=True)),
                ("message_id", models.TextField(blank=True)),
                ("trace_id", models.CharField(blank=True, max_length=32)),
                ("parent_span", models.CharField(blank=True, max_length=16)),
                ("status", models.CharField(max_length=16)),
                ("error", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "count",
                    models.PositiveIntegerField(
                        db_default=1, help_text="How many like refusals this record stands for."
                    ),
                ),
                ("input_tokens", models.PositiveIntegerField(null=True)),
                ("output_tokens", models.PositiveIntegerField(null=True)),
                ("input_preview", models.TextField(blank=True)),
                ("output_preview", models.TextField(blank=True)),
                ("request", accounts.fields.Encrypted(blank=True)),
                ("response", accounts.fields.Encrypted(blank=True)),
                (
                    "sequence",
                    models.BigIntegerField(help_text="Its place in the account's chain, once it is sealed.", null=True),
                ),
                (
                    "salt",
                    models.CharField(
                        db_default="", help_text="Of the next two. It is purged with the payloads.", max_length=32
                    ),
                ),
                ("preview_digest", models.CharField(db_default="", max_length=64)),
                ("exchange_digest", models.CharField(db_default="", max_length=64)),
                ("digest", models.CharField(db_default="", max_length=64)),
                (
                    "tag",
                    models.CharField(db_default="", help_text="Shows that this installation wrote it.", max_length=32),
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
                "indexes": [
                    models.Index(fields=["account", "started_at"], name="invocation_time"),
                    models.Index(fields=["account", "direction", "started_at"], name="invocation_direction"),
                    models.Index(fields=["account", "agent", "started_at"], name="invocation_agent"),
                    models.Index(fields=["account", "caller", "started_at"], name="invocation_caller"),
                    models.Index(
                        condition=models.Q(("status", "completed"), _negated=True),
                        fields=["account", "status", "started_at"],
                        name="invocation_status",
                    ),
                    models.Index(
                        condition=models.Q(("kind", "agent"), _negated=True),
                        fields=["account", "kind", "started_at"],
                        name="invocation_kind",
                    ),
                    models.Index(fields=["run_id", "account", "started_at"], name="invocation_run"),
                    models.Index(fields=["account", "task_id", "started_at"], name="invocation_task"),
                    models.Index(fields=["trace_id", "account"], name="invocation_trace"),
                    models.Index(
                        condition=models.Q(("salt", ""), _negated=True),
                        fields=["account", "ended_at"],
                        name="invocation_unpurged",
                    ),
                    models.Index(
                        condition=models.Q(("ended_at__isnull", False), ("sequence__isnull", True)),
                        fields=["account", "ended_at"],
                        name="invocation_unsealed",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("direction", models.CharField(max_length=8)),
                ("status", models.CharField(max_length=16)),
                ("bucket", models.SmallIntegerField(help_text="An index into `tallies.BOUNDS_MS`, or one past it.")),
                ("calls", models.BigIntegerField()),
                ("total_ms", models.BigIntegerField()),
                ("hour", models.DateTimeField()),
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
                "constraints": [
                    models.UniqueConstraint(
                        fields=("account", "hour", "direction", "status", "bucket"), name="tally_once"
                    )
                ],
            },
        ),
    ]
