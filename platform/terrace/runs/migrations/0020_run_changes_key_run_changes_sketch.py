from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0019_confirmation"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="changes_key",
            field=models.CharField(blank=True, db_default="", default="", max_length=64),
        ),
        migrations.AddField(
            model_name="run",
            name="changes_sketch",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
    ]
