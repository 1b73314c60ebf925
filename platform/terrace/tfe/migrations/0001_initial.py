import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0019_confirmation"),
        ("uploads", "0001_initial"),
        ("workspaces", "0014_inherits_state"),
    ]

    operations = [
        migrations.CreateModel(
            name="UsedCode",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("used_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="ConfigurationVersion",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created_by", models.CharField(max_length=150)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("is_speculative", models.BooleanField()),
                ("is_saved", models.BooleanField(default=False)),
                ("confirmed_by", models.CharField(blank=True, max_length=150)),
                ("is_plan_log_read", models.BooleanField(default=False)),
                ("is_apply_log_read", models.BooleanField(default=False)),
                ("notice", models.TextField(null=True)),
                (
                    "run",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="configuration_version",
                        to="runs.run",
                    ),
                ),
                (
                    "upload",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="uploads.upload"
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="workspaces.workspace"
                    ),
                ),
            ],
        ),
    ]
