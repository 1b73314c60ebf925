import django.db.models.deletion
from django.db import migrations, models

import terrace.core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0006_credential_report_token"),
        ("workspaces", "0019_home_page_indexes"),
    ]

    operations = [
        migrations.AddField(
            model_name="workspace",
            name="set_edits",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.CreateModel(
            name="FanOut",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(choices=[("set_edit", "Set Edit"), ("recount", "Recount")], max_length=16)),
                ("secrets", terrace.core.db.fields.SealedJSONField(default=list)),
                ("reached", models.CharField(blank=True, default="", max_length=320)),
                ("failures", models.IntegerField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
        ),
    ]
