import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0006_credential_report_token"),
        ("workspaces", "0020_workspace_set_edits_fanout"),
    ]

    operations = [
        migrations.AddField(
            model_name="workspace",
            name="unsettled_at",
            field=models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), null=True),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(("unsettled_at__isnull", False)), fields=["tenant", "unsettled_at"], name="unsettled"
            ),
        ),
        # It has a new form. Blank, each workspace is compared in its turn, and not all at once as if they were edited.
        migrations.RunSQL("UPDATE workspaces_workspace SET resource_seen = ''", migrations.RunSQL.noop),
    ]
