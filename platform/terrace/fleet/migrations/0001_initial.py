import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("workspaces", "0015_read_links"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="BulkAction",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("document", models.JSONField()),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("previewing", "Preparing the preview"),
                            ("previewed", "Not started"),
                            ("running", "Under way"),
                            ("finished", "Finished"),
                            ("stopped", "Stopped"),
                        ],
                        default="previewing",
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("advanced_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(db_index=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="bulk_actions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BulkItem",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "result",
                    models.CharField(
                        choices=[
                            ("unchecked", "Not yet checked"),
                            ("pending", "To do"),
                            ("done", "Done"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                        ],
                        default="unchecked",
                        max_length=16,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("generation", models.IntegerField(default=0)),
                ("changes", models.JSONField(default=list)),
                ("effects", models.JSONField(default=list)),
                ("run_id", models.UUIDField(null=True)),
                (
                    "action",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="items",
                        to="fleet.bulkaction",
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
        migrations.AddIndex(
            model_name="bulkaction",
            index=models.Index(
                condition=models.Q(("stage__in", ["previewing", "running"])), fields=["advanced_at"], name="busy_bulk"
            ),
        ),
        migrations.AddIndex(
            model_name="bulkitem",
            index=models.Index(fields=["action", "result", "id"], name="fleet_bulki_action__9bd97d_idx"),
        ),
    ]
