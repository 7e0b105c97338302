import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_release_0_2"),
        ("workflows", "0003_inbox_mail_to_outbox"),
    ]

    operations = [
        migrations.CreateModel(
            name="BudgetHold",
            fields=[
                ("id", models.UUIDField(help_text="The id of its invocation.", primary_key=True, serialize=False)),
                ("hosted", models.CharField(blank=True, max_length=64)),
                ("caller", models.TextField(blank=True)),
                ("tokens", models.BigIntegerField()),
                ("cost_nanos", models.BigIntegerField()),
                ("created_at", models.FloatField(help_text="In seconds since 1970, on the database's clock.")),
            ],
        ),
        migrations.CreateModel(
            name="BudgetMark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "key",
                    models.CharField(
                        help_text="The limit with its amount, and the period's first day.", max_length=200
                    ),
                ),
                (
                    "level",
                    models.CharField(
                        choices=[("nearly_used", "Nearly Used"), ("too_low", "Too Low"), ("used_up", "Used Up")],
                        max_length=12,
                    ),
                ),
                ("ends_on", models.DateField(help_text="The first day of the next period.")),
            ],
        ),
        migrations.CreateModel(
            name="CallerToken",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="workflows.run",
                    ),
                ),
                ("token", accounts.fields.Encrypted()),
                ("expires_at", models.FloatField(help_text="In seconds since 1970.")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="EventWait",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("step", models.TextField()),
                ("attempt", models.IntegerField()),
                ("name", models.CharField(max_length=64)),
                ("key", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(help_text="When the step times out.", null=True)),
                (
                    "is_undoing",
                    models.BooleanField(default=False, help_text="If so, it waits even though its run is canceled."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ExternalEvent",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4,
                        help_text="Also the id of its audit record.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=64)),
                ("key", models.TextField()),
                ("data", accounts.fields.JSONText(null=True)),
                ("sender", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "verbose_name": "event",
            },
        ),
        migrations.CreateModel(
            name="Slot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "token",
                    models.CharField(help_text="By which the step's state names it.", max_length=32, unique=True),
                ),
                ("target_model", models.CharField(max_length=64)),
                ("target_name", models.CharField(max_length=64)),
                ("granted", models.BooleanField(default=False, help_text="Otherwise the step is queued.")),
            ],
        ),
        migrations.RemoveIndex(
            model_name="inboxitem",
            name="inbox_mail",
        ),
        migrations.RemoveIndex(
            model_name="run",
            name="run_context",
        ),
        migrations.RemoveField(
            model_name="inboxitem",
            name="mail_due_at",
        ),
        migrations.AddField(
            model_name="inboxitem",
            name="to",
            field=accounts.fields.JSONText(help_text="The addresses of the only members who may decide it.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="erased_at",
            field=models.DateTimeField(help_text="Empty while the erasure waits for it to stop.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="erasure",
            field=models.BigIntegerField(help_text="The id of the change that records its erasure.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="person",
            field=models.TextField(db_default="", help_text="Who was behind the caller, if it was matched by claims."),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["context_id", "created_at"], name="run_context"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("erasure__isnull", False)), fields=["erased_at", "account"], name="run_erased"
            ),
        ),
        migrations.AddField(
            model_name="budgethold",
            name="account",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                editable=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.account",
            ),
        ),
        migrations.AddField(
            model_name="budgetmark",
            name="account",
            field=models.ForeignKey(
                editable=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.account"
            ),
        ),
        migrations.AddField(
            model_name="callertoken",
            name="account",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                editable=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.account",
            ),
        ),
        migrations.AddField(
            model_name="eventwait",
            name="account",
            field=models.ForeignKey(
                editable=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.account"
            ),
        ),
        migrations.AddField(
            model_name="eventwait",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="event_waits", to="workflows.run"
            ),
        ),
        migrations.AddField(
            model_name="externalevent",
            name="account",
            field=models.ForeignKey(
                editable=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.account"
            ),
        ),
        migrations.AddField(
            model_name="externalevent",
            name="wait",
            field=models.OneToOneField(
                help_text="Empty while it is kept.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="event",
                to="workflows.eventwait",
            ),
        ),
        migrations.AddField(
            model_name="slot",
            name="account",
            field=models.ForeignKey(
                editable=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.account"
            ),
        ),
        migrations.AddField(
            model_name="slot",
            name="run",
            field=models.ForeignKey(
                db_constraint=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="workflows.run"
            ),
        ),
        migrations.AddIndex(
            model_name="budgethold",
            index=models.Index(fields=["account"], name="budget_hold_account"),
        ),
        migrations.AddConstraint(
            model_name="budgetmark",
            constraint=models.UniqueConstraint(fields=("account", "key", "level"), name="budget_mark_once"),
        ),
        migrations.AddIndex(
            model_name="eventwait",
            index=models.Index(fields=["account", "name", "key", "created_at"], name="event_wait_address"),
        ),
        migrations.AddIndex(
            model_name="externalevent",
            index=models.Index(fields=["account", "name", "key", "created_at"], name="external_event_address"),
        ),
        migrations.AddIndex(
            model_name="slot",
            index=models.Index(fields=["account", "target_model", "target_name", "granted", "id"], name="slot_queue"),
        ),
    ]
