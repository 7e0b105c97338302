import django.db.models.deletion
from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_release_0_2"),
        ("registry", "0002_outbox"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="enabled",
            field=models.BooleanField(
                db_default=True, default=True, help_text="A copy of the entry's key, for queries."
            ),
        ),
        migrations.AddField(
            model_name="agent",
            name="probe_at",
            field=models.DateTimeField(help_text="When the next call is let through.", null=True),
        ),
        migrations.AddField(
            model_name="agent",
            name="probe_began_at",
            field=models.DateTimeField(help_text="Null once that probe has ended.", null=True),
        ),
        migrations.AddField(
            model_name="agent",
            name="rest_reason",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="agent",
            name="resting_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="credential",
            name="secret_expires_at",
            field=models.DateTimeField(help_text="The end of a certificate's validity.", null=True),
        ),
        migrations.AddField(
            model_name="languagemodel",
            name="enabled",
            field=models.BooleanField(
                db_default=True, default=True, help_text="A copy of the entry's key, for queries."
            ),
        ),
        migrations.AddField(
            model_name="languagemodel",
            name="probe_at",
            field=models.DateTimeField(help_text="When the next call is let through.", null=True),
        ),
        migrations.AddField(
            model_name="languagemodel",
            name="probe_began_at",
            field=models.DateTimeField(help_text="Null once that probe has ended.", null=True),
        ),
        migrations.AddField(
            model_name="languagemodel",
            name="rest_reason",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="languagemodel",
            name="resting_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("definition", accounts.fields.JSONText(null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "heads_due_at",
                    models.DateTimeField(db_index=True, help_text="When to look for a new audit head.", null=True),
                ),
                ("heads_sent", models.TextField(blank=True)),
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
                "constraints": [models.UniqueConstraint(fields=("account", "name"), name="channel_name")],
            },
        ),
    ]
