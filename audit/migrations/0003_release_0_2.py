from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_digest_version"),
    ]

    operations = [
        migrations.AlterField(
            model_name="invocation",
            name="kind",
            field=models.CharField(
                choices=[
                    ("agent", "Agent"),
                    ("model", "Model"),
                    ("http", "HTTP"),
                    ("run", "Run"),
                    ("event", "Event"),
                    ("channel", "Channel"),
                ],
                default="agent",
                max_length=16,
            ),
        ),
    ]
