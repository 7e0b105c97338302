from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="credential",
            name="secret_expires_at",
            field=models.DateTimeField(help_text="The end of a certificate's validity.", null=True),
        ),
    ]
