import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_release_0_2"),
        ("audit", "0002_digest_version"),
    ]

    operations = [
        migrations.CreateModel(
            name="EdgeTally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hours", models.SmallIntegerField(help_text="How long its period is.")),
                ("start", models.DateTimeField()),
                ("direction", models.CharField(max_length=8)),
                ("source", models.CharField(blank=True, max_length=200)),
                ("kind", models.CharField(blank=True, max_length=16)),
                ("target", models.CharField(blank=True, max_length=64)),
                ("calls", models.BigIntegerField()),
                ("failures", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="SpendTally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hosted", models.CharField(blank=True, help_text="Empty for the whole account.", max_length=64)),
                ("caller", models.CharField(blank=True, help_text="Empty for all callers.", max_length=200)),
                ("day", models.DateField()),
                ("tokens", models.BigIntegerField()),
                ("cost_nanos", models.BigIntegerField()),
                (
                    "has_grown",
                    models.BooleanField(db_default=True, help_text="Since its budgets were last looked at for alerts."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UsageTally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "grain",
                    models.CharField(choices=[("person", "Person"), ("day", "Day"), ("total", "Total")], max_length=6),
                ),
                ("day", models.DateField(help_text="On which they began, in UTC.")),
                ("hosted", models.CharField(blank=True, max_length=64)),
                ("caller", models.CharField(blank=True, max_length=200)),
                ("person", models.TextField(blank=True)),
                ("workflow", models.CharField(blank=True, max_length=64)),
                ("kind", models.CharField(max_length=16)),
                ("target", models.CharField(max_length=64)),
                ("calls", models.BigIntegerField()),
                ("estimated_calls", models.BigIntegerField()),
                ("unpriced_calls", models.BigIntegerField()),
                ("input_tokens", models.BigIntegerField()),
                ("output_tokens", models.BigIntegerField()),
                ("cost_nanos", models.BigIntegerField()),
            ],
            options={
                "verbose_name": "usage",
                "verbose_name_plural": "usage",
            },
        ),
        migrations.AddField(
            model_name="change",
            name="digest",
            field=models.CharField(
                db_default="", help_text="As it was sealed. Only an erasure stores it.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="change",
            name="erasure",
            field=models.BigIntegerField(help_text="The id of the change that records its erasure.", null=True),
        ),
        migrations.AddField(
            model_name="change",
            name="erasure_tag",
            field=models.CharField(db_default="", help_text="Vouches for what the erasure left.", max_length=32),
        ),
        migrations.AddField(
            model_name="invocation",
            name="cost_nanos",
            field=models.BigIntegerField(help_text="In billionths. Null if its target had no price.", null=True),
        ),
        migrations.AddField(
            model_name="invocation",
            name="erasure",
            field=models.BigIntegerField(help_text="The id of the change that records its erasure.", null=True),
        ),
        migrations.AddField(
            model_name="invocation",
            name="erasure_tag",
            field=models.CharField(db_default="", help_text="Vouches for what the erasure left.", max_length=32),
        ),
        migrations.AddField(
            model_name="invocation",
            name="estimated",
            field=models.BooleanField(
                help_text="True if the model did not report its tokens, and else null.", null=True
            ),
        ),
        migrations.AddField(
            model_name="invocation",
            name="guardrails",
            field=models.TextField(
                db_default="", help_text="Each that fired, as NAME/DIRECTION/ACTION/KIND, with spaces between them."
            ),
        ),
        migrations.AddField(
            model_name="invocation",
            name="hosted",
            field=models.CharField(db_default="", max_length=64),
        ),
        migrations.AddField(
            model_name="invocation",
            name="person",
            field=models.TextField(db_default="", help_text="Who was behind the caller, if it was matched by claims."),
        ),
        migrations.AddField(
            model_name="invocation",
            name="remote_cost_nanos",
            field=models.BigIntegerField(help_text="Likewise.", null=True),
        ),
        migrations.AddField(
            model_name="invocation",
            name="remote_tokens",
            field=models.BigIntegerField(help_text="What another Dragoman reported under a ceiling.", null=True),
        ),
        migrations.AddField(
            model_name="invocation",
            name="workflow",
            field=models.CharField(db_default="", max_length=64),
        ),
        migrations.AlterField(
            model_name="invocation",
            name="kind",
            field=models.CharField(
                choices=[
                    ("agent", "Agent"),
                    ("model", "Model"),
                    ("http", "HTTP"),
                    ("mcp", "MCP"),
                    ("run", "Run"),
                    ("event", "Event"),
                    ("channel", "Channel"),
                ],
                default="agent",
                max_length=16,
            ),
        ),
        migrations.AddIndex(
            model_name="invocation",
            index=models.Index(
                condition=models.Q(("person", ""), _negated=True),
                fields=["account", "started_at"],
                name="invocation_person",
            ),
        ),
        migrations.AddIndex(
            model_name="invocation",
            index=models.Index(
                condition=models.Q(("guardrails", ""), _negated=True),
                fields=["account", "started_at"],
                name="invocation_guardrails",
            ),
        ),
        migrations.AddIndex(
            model_name="invocation",
            index=models.Index(
                condition=models.Q(("erasure__isnull", False)), fields=["account", "id"], name="invocation_erased"
            ),
        ),
        migrations.AddIndex(
            model_name="invocation",
            index=models.Index(
                condition=models.Q(
                    ("sequence__isnull", True),
                    models.Q(("cost_nanos__gt", 0), ("input_tokens__gt", 0), _connector="OR"),
                ),
                fields=["hosted"],
                name="invocation_spending",
            ),
        ),
        migrations.AddField(
            model_name="edgetally",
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
            model_name="spendtally",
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
            model_name="usagetally",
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
        migrations.AddConstraint(
            model_name="edgetally",
            constraint=models.UniqueConstraint(
                fields=("account", "hours", "start", "direction", "source", "kind", "target"), name="edge_once"
            ),
        ),
        migrations.AddIndex(
            model_name="spendtally",
            index=models.Index(condition=models.Q(("has_grown", True)), fields=["has_grown"], name="spend_grown"),
        ),
        migrations.AddConstraint(
            model_name="spendtally",
            constraint=models.UniqueConstraint(fields=("account", "hosted", "caller", "day"), name="spend_once"),
        ),
        migrations.AddConstraint(
            model_name="usagetally",
            constraint=models.UniqueConstraint(
                fields=("grain", "account", "day", "hosted", "caller", "person", "workflow", "kind", "target"),
                name="usage_once",
            ),
        ),
    ]
