from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0002_state_doubt_and_layout"),
    ]

    operations = [
        migrations.AddField(
            model_name="workspace",
            name="external_state",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="kept_engine",
            field=models.CharField(blank=True, db_default="", default="", max_length=64),
        ),
    ]
