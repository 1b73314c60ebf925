import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0018_run_base_commit_run_conflicts"),
        ("triggers", "0008_watch_repositories"),
        ("workspaces", "0014_inherits_state"),
    ]

    operations = [
        migrations.CreateModel(
            name="Command",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("comment_id", models.BigIntegerField()),
                ("author", models.CharField(max_length=255)),
                ("workspace", models.CharField(blank=True, max_length=253)),
                (
                    "answer",
                    models.CharField(
                        choices=[
                            (
                                "taken",
                                "Terrace is planning {subject} again for {tenant}. The result will be in its comment above.",
                            ),
                            ("no_writer", "Only someone who can write to the repository can ask for a plan."),
                            (
                                "unsure",
                                "The service would not tell Terrace whether you can write to the repository, so nothing was planned. On Gitea, the account of the `reportToken` must be an admin of the repository.",
                            ),
                            (
                                "no_apply",
                                "No comment applies a plan. Merge the pull request, then approve its run in Terrace.",
                            ),
                            ("usage", "Write `terrace plan`, or `terrace plan` and the name of one workspace."),
                            (
                                "unknown",
                                "The tenant {tenant} has no workspace {subject} that plans pull requests into this branch.",
                            ),
                            (
                                "too_many",
                                "Terrace takes {most} such comments an hour on a pull request. Try again later.",
                            ),
                            ("exhausted", "This commit has been planned too often. Push another to plan again."),
                        ],
                        max_length=16,
                    ),
                ),
                ("is_answered", models.BooleanField(default=False)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="MergedRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("is_stale", models.BooleanField(default=False)),
                ("comparison", models.JSONField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="pullplan",
            name="asked",
            field=models.CharField(
                blank=True, choices=[("with_all", "With All"), ("by_name", "By Name")], default="", max_length=16
            ),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="has_news",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="is_forced",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="is_settled",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pullplan",
            name="shows_details",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="ancestry",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="comments_read_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="comments_updated_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="last_comment_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="merge_commit",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="merged_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="merged_head",
            field=models.CharField(blank=True, default="", max_length=64),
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
                    ("denied", "Denied by a policy"),
                    ("conflict", "Conflicts with the base branch"),
                    ("canceled", "The plan was canceled"),
                    ("suspended", "Not planned: the workspace is suspended"),
                    (
                        "unfit",
                        "Not planned: a setup script fetches the code. git.triggerPaths can say which files it uses",
                    ),
                    ("outdated", "The base branch has moved. Waiting for a new check"),
                    ("exhausted", "The base branch has moved too often. Push a commit to plan again"),
                ],
                default="pending",
                max_length=16,
            ),
        ),
        migrations.AddIndex(
            model_name="pullplan",
            index=models.Index(condition=models.Q(("has_news", True)), fields=["pull"], name="pull_plans_with_news"),
        ),
        migrations.AddIndex(
            model_name="pullplan",
            index=models.Index(
                condition=models.Q(("shows_details", True)), fields=["pull"], name="pull_plans_with_details"
            ),
        ),
        migrations.AddField(
            model_name="command",
            name="pull",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="commands",
                to="triggers.pullrequest",
            ),
        ),
        migrations.AddField(
            model_name="mergedrun",
            name="pull",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="merged_runs",
                to="triggers.pullrequest",
            ),
        ),
        migrations.AddField(
            model_name="mergedrun",
            name="reviewed",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="runs.run"
            ),
        ),
        migrations.AddField(
            model_name="mergedrun",
            name="run",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="merges", to="runs.run"),
        ),
        migrations.AddConstraint(
            model_name="command",
            constraint=models.UniqueConstraint(fields=("pull", "comment_id"), name="one_command_per_comment"),
        ),
        migrations.AddConstraint(
            model_name="mergedrun",
            constraint=models.UniqueConstraint(fields=("pull", "run"), name="one_link_per_merged_run"),
        ),
    ]
