from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0017_policy_verdicts"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="base_commit",
            field=models.CharField(blank=True, db_default="", default="", max_length=64),
        ),
        migrations.AddField(
            model_name="run",
            name="conflicts",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
