from django.db import migrations, models

import accounts.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_account_queue"),
    ]

    operations = [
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
    ]
