import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0006_credential_report_token"),
        ("workspaces", "0016_shares"),
    ]

    operations = [
        migrations.CreateModel(
            name="Label",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=253)),
                ("value", models.CharField(blank=True, max_length=253)),
            ],
        ),
        migrations.AddField(
            model_name="workspace",
            name="description",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddIndex(
            model_name="workspace",
            index=models.Index(
                condition=models.Q(("deleted_at", None)), fields=["name", "tenant", "id"], name="fleet_by_name"
            ),
        ),
        migrations.AddField(
            model_name="label",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="label_rows",
                to="workspaces.workspace",
            ),
        ),
        migrations.AddIndex(
            model_name="label",
            index=models.Index(fields=["key", "value", "workspace"], name="labels"),
        ),
        migrations.AddConstraint(
            model_name="label",
            constraint=models.UniqueConstraint(fields=("workspace", "key"), name="one_value_per_label"),
        ),
    ]
