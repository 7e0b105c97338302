import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_release_0_2"),
        ("workflows", "0002_payloads_and_attachments"),
    ]

    operations = [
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
