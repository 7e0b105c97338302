"""Users and memberships are left as they are, so each password opens the accounts that it opened before."""

import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="account",
            name="queue",
            field=models.SlugField(
                db_index=False,
                default="dragoman",
                help_text="Only workers that serve this Celery queue carry its runs.",
                max_length=64,
            ),
        ),
        migrations.AddField(
            model_name="account",
            name="group_roles",
            field=models.JSONField(
                blank=True,
                default=list,
                help_text="The role of a group at the identity provider. The first match counts.",
            ),
        ),
        migrations.AddField(
            model_name="member",
            name="group",
            field=models.CharField(
                blank=True,
                default="",
                help_text="The group that gives the role. Empty if a person gave it.",
                max_length=255,
            ),
        ),
        migrations.CreateModel(
            name="CacheEntry",
            fields=[
                ("cache_key", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("value", models.TextField()),
                ("expires", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                ("result", models.TextField(blank=True)),
            ],
        ),
    ]
