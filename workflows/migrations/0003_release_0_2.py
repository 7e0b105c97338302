import django.db.models.deletion
from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_release_0_2"),
        ("workflows", "0002_payloads_and_attachments"),
    ]

    operations = [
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
                "abstract": False,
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
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="workflows.run",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["account", "target_model", "target_name", "granted", "id"], name="slot_queue")
                ],
            },
        ),
    ]
