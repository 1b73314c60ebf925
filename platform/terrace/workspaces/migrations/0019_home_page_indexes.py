from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0006_credential_report_token"),
        ("workspaces", "0018_rows_for_stored_labels"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(("delivery_report__delivered", False)),
                fields=["tenant"],
                name="undelivered_workspaces",
            ),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(("run_status__in", ["WaitingForApproval", "Failed"])),
                fields=["run_status", "tenant"],
                name="waiting_or_failed",
            ),
        ),
    ]
