from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0001_initial"),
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
    ]
