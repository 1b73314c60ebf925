import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0016_plan_facts_and_kept_secrets"),
        ("tenants", "0005_listed_in_manifest"),
        ("triggers", "0006_related_names"),
    ]

    operations = [
        migrations.CreateModel(
            name="WatchedRepository",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("address", models.TextField()),
                ("service", models.CharField(blank=True, max_length=16)),
                ("site", models.CharField(blank=True, max_length=500)),
                ("project", models.CharField(blank=True, max_length=500)),
                ("page", models.TextField(blank=True)),
                ("spellings", models.JSONField(default=list)),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, null=True)),
                ("hinted_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_being_polled", models.BooleanField(default=False)),
                ("polled_at", models.DateTimeField(null=True)),
                ("failures", models.IntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
                ("limited_until", models.DateTimeField(null=True)),
                ("answers", models.JSONField(default=dict)),
                ("token_can_push", models.BooleanField(default=False)),
                ("token_tried_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="pullrequest",
            name="one_row_per_pull_request",
        ),
        migrations.AddField(
            model_name="pullplan",
            name="base",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="base_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="conflicts",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="created_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="is_outdated",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="not_before",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="recheck",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="runs.run"
            ),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="rechecks",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="reported_sha256",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="base",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="queue_branch",
            field=models.CharField(blank=True, default="", max_length=500),
        ),
        migrations.AddField(
            model_name="subscription",
            name="changed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="pullplan",
            name="verdict",
            field=models.CharField(
                choices=[
                    ("pending", "Planning"),
                    ("unaffected", "Not affected"),
                    ("planned", "Planned"),
                    ("failed", "The plan failed"),
                    ("conflict", "Conflicts with the base branch"),
                    ("canceled", "The plan was canceled"),
                    ("suspended", "Not planned: the workspace is suspended"),
                    ("unfit", "Not planned: a setup script fetches the code"),
                    ("outdated", "The base branch has moved. Waiting for a new check"),
                    ("exhausted", "The base branch has moved too often. Push a commit to plan again"),
                ],
                default="pending",
                max_length=16,
            ),
        ),
        migrations.AddConstraint(
            model_name="pullrequest",
            constraint=models.UniqueConstraint(
                fields=("tenant", "site", "project", "number", "queue_branch"), name="one_row_per_pull_request"
            ),
        ),
        migrations.AddField(
            model_name="watchedrepository",
            name="tenant",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="watched_repositories",
                to="tenants.tenant",
            ),
        ),
        migrations.AddConstraint(
            model_name="watchedrepository",
            constraint=models.UniqueConstraint(fields=("tenant", "address"), name="one_watch_per_repository"),
        ),
    ]
