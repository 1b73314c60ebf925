from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blobs", "0002_keyinuse"),
        ("runs", "0022_tally_stored_runs"),
        ("state", "0003_adoption"),
        ("workspaces", "0021_unsettled_workspaces"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("status", "applied"), _negated=True),
                fields=["status", "-created_at"],
                name="runs_by_status",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("kind", "drift_check")), fields=["-created_at"], name="newest_drift_checks"
            ),
        ),
    ]
