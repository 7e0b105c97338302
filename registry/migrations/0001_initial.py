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
            name="VerifiedCard",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("card_url", models.TextField(unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("definition", accounts.fields.JSONText(null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("card_url", models.TextField(db_index=True)),
                ("document", accounts.fields.JSONText(help_text="The accepted card, as it was served.")),
                ("reading", accounts.fields.JSONText(help_text="What we read in it.")),
                ("signing_key", accounts.fields.JSONText(help_text="The pinned public key.", null=True)),
                (
                    "held",
                    accounts.fields.JSONText(help_text="A newer card that waits for someone to accept it.", null=True),
                ),
                (
                    "learned",
                    accounts.fields.JSONText(
                        help_text="What calls have shown to work, where the card was wrong.", null=True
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
            name="Credential",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("definition", accounts.fields.JSONText(null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("secret", accounts.fields.Encrypted()),
                ("secret_set_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("secret_set_by", models.TextField()),
                (
                    "addresses",
                    models.JSONField(
                        default=list, help_text="It is sent only to these, and to what lies beneath them."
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
                "ordering": ["name"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="HealthCheck",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("latency_ms", models.PositiveIntegerField()),
                ("error", models.TextField(blank=True)),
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
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="checks", to="registry.agent"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="LanguageModel",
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
                "verbose_name": "model",
                "ordering": ["name"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Listing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("card_url", models.TextField(unique=True)),
                ("name", models.TextField()),
                ("description", models.TextField(blank=True)),
                ("skills", models.TextField(blank=True)),
                ("endorsed_by", models.ManyToManyField(related_name="+", to="accounts.account")),
                (
                    "shared_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.account"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(fields=("account", "name"), name="agent_name"),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.UniqueConstraint(fields=("account", "name"), name="credential_name"),
        ),
        migrations.AddConstraint(
            model_name="languagemodel",
            constraint=models.UniqueConstraint(fields=("account", "name"), name="languagemodel_name"),
        ),
    ]
