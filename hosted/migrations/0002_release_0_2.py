import uuid

import django.db.models.deletion
from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_release_0_2"),
        ("hosted", "0001_initial"),
    ]

    operations = [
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
