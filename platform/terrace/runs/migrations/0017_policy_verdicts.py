import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import terrace.core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("blobs", "0002_keyinuse"),
        ("runs", "0016_plan_facts_and_kept_secrets"),
        ("state", "0003_adoption"),
        ("workspaces", "0014_inherits_state"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Verdict",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("set_id", models.UUIDField()),
                ("set_name", models.CharField(max_length=253)),
                ("set_sha256", models.CharField(max_length=64)),
                ("is_platform", models.BooleanField()),
                ("results", terrace.core.db.fields.SealedJSONField()),
                ("effect", models.CharField(blank=True, max_length=16)),
                ("override_reason", models.TextField(blank=True)),
                ("overridden_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["-is_platform", "set_name"],
            },
        ),
        migrations.AddField(
            model_name="run",
            name="plan_json",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="blobs.blob"
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="plan_json_sha256",
            field=models.CharField(blank=True, db_default="", default="", max_length=64),
        ),
        migrations.AddField(
            model_name="run",
            name="policy_basis",
            field=models.CharField(blank=True, db_default="", default="", max_length=64),
        ),
        migrations.AddField(
            model_name="run",
            name="policy_wait",
            field=models.CharField(
                blank=True,
                choices=[("verdict", "Verdict"), ("override", "Override")],
                db_default="",
                default="",
                max_length=16,
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("plan_json__isnull", False)), fields=["workspace"], name="runs_with_json_plans"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("policy_wait", "verdict")), fields=["workspace"], name="unjudged_runs"
            ),
        ),
        migrations.AddField(
            model_name="verdict",
            name="overridden_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="verdict",
            name="run",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="verdicts", to="runs.run"
            ),
        ),
        migrations.AddConstraint(
            model_name="verdict",
            constraint=models.UniqueConstraint(fields=("run", "set_id"), name="one_verdict_per_set"),
        ),
    ]
