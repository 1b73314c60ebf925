from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0018_run_base_commit_run_conflicts"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="awaits_confirmation",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="plan_log_size",
            field=models.BigIntegerField(null=True),
        ),
    ]
