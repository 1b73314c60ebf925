import django.db.models.deletion
from django.db import migrations, models

import terrace.core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("outputs", "0001_initial"),
        ("workspaces", "0015_read_links"),
    ]

    operations = [
        migrations.CreateModel(
            name="ConsumedObject",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tenant_id", models.UUIDField()),
                ("kind", models.CharField(max_length=16)),
                ("namespace", models.CharField(max_length=63)),
                ("name", models.CharField(max_length=253)),
                (
                    "restarts",
                    models.CharField(
                        choices=[("due", "Due"), ("settled", "Settled"), ("off", "Off")], default="due", max_length=8
                    ),
                ),
                ("digests", terrace.core.db.fields.SealedJSONField()),
                ("changed_at", models.DateTimeField(null=True)),
                ("owes_all", models.BooleanField(default=False)),
                ("workloads", models.JSONField(default=list)),
                ("listed_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="consumed_objects",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["tenant_id", "restarts"], name="restarts_of_tenant")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("workspace", "kind", "namespace", "name"), name="one_row_per_consumed"
                    )
                ],
            },
        ),
    ]
