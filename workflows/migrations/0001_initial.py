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
            name="Definition",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("definition", accounts.fields.JSONText(null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("kind", models.CharField(choices=[("recipe", "Recipe"), ("workflow", "Workflow")], max_length=8)),
                ("draft", accounts.fields.JSONText(null=True)),
                (
                    "draft_base",
                    models.PositiveIntegerField(default=0, help_text="The number of the version that it began from."),
                ),
                ("drafted_by", models.TextField(blank=True)),
                ("edits", models.PositiveIntegerField(default=0, help_text="Lets an editor notice another's change.")),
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
            },
        ),
        migrations.CreateModel(
            name="Recipe",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("workflows.definition",),
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("workflows.definition",),
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(blank=True, help_text="Empty until a skill is chosen.", max_length=64)),
                ("as_of", models.BigIntegerField()),
                ("options", accounts.fields.JSONText()),
                ("caller", models.TextField(blank=True)),
                ("resumed_from", models.UUIDField(null=True)),
                ("agent", models.CharField(blank=True, help_text="The hosted agent that was called.", max_length=64)),
                ("namespace", models.UUIDField(help_text="Whose task, message and context ids these are.", null=True)),
                ("task_id", models.CharField(max_length=200)),
                ("context_id", models.CharField(max_length=200)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("submitted", "submitted"),
                            ("working", "working"),
                            ("input-required", "input-required"),
                            ("auth-required", "auth-required"),
                            ("completed", "completed"),
                            ("failed", "failed"),
                            ("canceled", "canceled"),
                            ("rejected", "rejected"),
                            ("unknown", "unknown"),
                        ],
                        max_length=16,
                    ),
                ),
                ("error_code", models.TextField(db_default="")),
                ("error_message", models.TextField(db_default="")),
                ("created_at", models.DateTimeField()),
                ("changed_at", models.DateTimeField(help_text="When its status last changed.")),
                ("ended_at", models.DateTimeField(null=True)),
                ("last_event", models.IntegerField(db_default=1)),
                ("due_at", models.FloatField(null=True)),
                ("leased", models.BooleanField(db_default=False)),
                ("fence", models.IntegerField(db_default=0)),
                ("commits", models.IntegerField(db_default=0)),
                ("signals", models.IntegerField(db_default=0)),
                (
                    "crashes",
                    models.IntegerField(db_default=0, help_text="Leases that lapsed since it last made progress."),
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
        ),
        migrations.CreateModel(
            name="InboxItem",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("step", models.TextField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("approval", "Approval"),
                            ("question", "Question"),
                            ("authentication", "Authentication"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("owner", "Owner"),
                            ("editor", "Editor"),
                            ("approver", "Approver"),
                            ("auditor", "Auditor"),
                            ("viewer", "Viewer"),
                        ],
                        default="approver",
                        max_length=10,
                    ),
                ),
                ("asker", models.CharField(help_text="The workflow or agent that asks.", max_length=64)),
                ("message", models.TextField()),
                ("schema", accounts.fields.JSONText(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(null=True)),
                ("mail_due_at", models.DateTimeField(default=django.utils.timezone.now, null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("approved", "Approved"),
                            ("answered", "Answered"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="open",
                        max_length=10,
                    ),
                ),
                ("decided_by", models.TextField(blank=True)),
                ("decided_at", models.DateTimeField(null=True)),
                ("comment", models.TextField(blank=True)),
                ("answer", accounts.fields.JSONText(null=True)),
                (
                    "account",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.account",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="inbox", to="workflows.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("is_artifact", models.BooleanField()),
                ("entries", accounts.fields.JSONText()),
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
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="workflows.run",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run", "path", "attempt", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("path", models.TextField()),
                ("attempt", models.IntegerField()),
                ("kind", models.CharField(max_length=16)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("skipped", "Skipped"),
                            ("canceled", "Canceled"),
                        ],
                        max_length=10,
                    ),
                ),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("input", accounts.fields.JSONText(null=True)),
                ("memo", accounts.fields.JSONText(help_text="What the engine needs to carry on from here.")),
                ("outcome", accounts.fields.JSONText(null=True)),
                ("error", accounts.fields.JSONText(null=True)),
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
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="workflows.run",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Takeovers",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("count", models.BigIntegerField(default=0)),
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
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("number", models.PositiveIntegerField()),
                ("kind", models.CharField(choices=[("recipe", "Recipe"), ("workflow", "Workflow")], max_length=8)),
                ("definition", accounts.fields.JSONText()),
                ("author", models.TextField()),
                ("forced", models.BooleanField(default=False, help_text="Released although its tests failed.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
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
        ),
        migrations.AddField(
            model_name="definition",
            name="version",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.RESTRICT, related_name="+", to="workflows.version"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="run_due"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["account", "created_at"], name="run_time"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["namespace", "changed_at"], name="run_tasks"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["context_id"], name="run_context"),
        ),
        migrations.AddIndex(
            model_name="inboxitem",
            index=models.Index(fields=["account", "state", "created_at"], name="inbox_state"),
        ),
        migrations.AddIndex(
            model_name="inboxitem",
            index=models.Index(
                condition=models.Q(("mail_due_at__isnull", False)), fields=["mail_due_at"], name="inbox_mail"
            ),
        ),
        migrations.AddConstraint(
            model_name="takeovers",
            constraint=models.UniqueConstraint(fields=("account",), name="takeovers_account"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("account", "name", "number"), name="version_number"),
        ),
        migrations.AddConstraint(
            model_name="definition",
            constraint=models.UniqueConstraint(fields=("account", "name"), name="definition_name"),
        ),
    ]
