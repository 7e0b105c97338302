from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_queues_and_sign_in"),
    ]

    operations = [
        migrations.AddField(
            model_name="account",
            name="budget",
            field=models.JSONField(
                blank=True, default=list, help_text="Such as 500/month, 100000 tokens/day or 2/run."
            ),
        ),
        migrations.AddField(
            model_name="installation",
            name="key_generation",
            field=models.PositiveIntegerField(default=1),
        ),
        migrations.AddField(
            model_name="installation",
            name="retired_keys",
            field=accounts.fields.Encrypted(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="submission",
            name="account_pk",
            field=models.BigIntegerField(help_text="Of the account that the result may show something of.", null=True),
        ),
    ]
