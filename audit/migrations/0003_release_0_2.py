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
        migrations.AddField(
            model_name="invocation",
            name="person",
            field=models.TextField(db_default="", help_text="Who was behind the caller, if it was matched by claims."),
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
        migrations.AddConstraint(
            model_name="edgetally",
            constraint=models.UniqueConstraint(
                fields=("account", "hours", "start", "direction", "source", "kind", "target"), name="edge_once"
            ),
        ),
    ]
