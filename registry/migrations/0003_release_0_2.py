import django.db.models.deletion
import django.utils.timezone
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
        migrations.AlterField(
            model_name="agent",
            name="held",
            field=accounts.fields.JSONText(
                help_text="A newer description that waits for someone to accept it.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="healthcheck",
            name="agent",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="checks", to="registry.agent"
            ),
        ),
        migrations.CreateModel(
            name="McpServer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("definition", accounts.fields.JSONText(null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "enabled",
                    models.BooleanField(
                        db_default=True, default=True, help_text="A copy of the entry's key, for queries."
                    ),
                ),
                ("resting_since", models.DateTimeField(null=True)),
                ("rest_reason", models.TextField(blank=True, db_default="", default="")),
                ("probe_at", models.DateTimeField(help_text="When the next call is let through.", null=True)),
                ("probe_began_at", models.DateTimeField(help_text="Null once that probe has ended.", null=True)),
                (
                    "held",
                    accounts.fields.JSONText(
                        help_text="A newer description that waits for someone to accept it.", null=True
                    ),
                ),
                (
                    "trust",
                    models.CharField(
                        choices=[
                            ("verified", "Verified"),
                            ("self_hosted", "Self-hosted"),
                            ("community", "Community"),
                            ("unknown", "Unknown"),
                        ],
                        default="unknown",
                        max_length=12,
                    ),
                ),
                ("healthy", models.BooleanField(default=True)),
                ("latency_ms", models.PositiveIntegerField(null=True)),
                ("last_error", models.TextField(blank=True)),
                ("checked_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("url", models.TextField(db_index=True)),
                ("reading", accounts.fields.JSONText(help_text="What it says of itself, and its accepted tools.")),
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
                "verbose_name": "MCP server",
                "ordering": ["name"],
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="healthcheck",
            name="mcpserver",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="checks", to="registry.mcpserver"
            ),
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
        migrations.CreateModel(
            name="Guardrail",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("definition", accounts.fields.JSONText(null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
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
                "constraints": [models.UniqueConstraint(fields=("account", "name"), name="guardrail_name")],
            },
        ),
        migrations.AddConstraint(
            model_name="mcpserver",
            constraint=models.UniqueConstraint(fields=("account", "name"), name="mcpserver_name"),
        ),
    ]
