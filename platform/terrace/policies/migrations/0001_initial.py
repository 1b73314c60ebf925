import uuid

import django.db.models.deletion
from django.db import migrations, models

import terrace.core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0005_listed_in_manifest"),
    ]

    operations = [
        migrations.CreateModel(
            name="Preview",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("document", models.JSONField()),
                ("queries", models.JSONField()),
                ("runs", models.JSONField()),
                ("judged", models.IntegerField(default=0)),
                ("without_plan", models.IntegerField(default=0)),
                ("would_deny", terrace.core.db.fields.SealedJSONField(default=list)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PolicySet",
            fields=[
                ("manifest_uid", models.CharField(blank=True, db_default="", default="", max_length=64)),
                ("manifest_generation", models.BigIntegerField(db_default=0, default=0)),
                ("manifest_problem", models.JSONField(null=True)),
                ("projection_problem", models.TextField(blank=True, db_default="", default="")),
                ("resource_seen", models.CharField(blank=True, db_default="", default="", max_length=64)),
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=253)),
                ("document", models.JSONField()),
                ("generation", models.IntegerField(default=0)),
                ("tenant_globs", models.JSONField(default=list)),
                ("workspace_globs", models.JSONField(default=list)),
                ("enforcement", models.CharField(max_length=16)),
                ("sha256", models.CharField(max_length=64)),
                ("queries", models.JSONField(default=list)),
                (
                    "tenant",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="policy_sets",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "name"), name="one_policy_set_per_name"),
                    models.UniqueConstraint(
                        condition=models.Q(("tenant", None)), fields=("name",), name="one_platform_set_per_name"
                    ),
                ],
            },
        ),
    ]
