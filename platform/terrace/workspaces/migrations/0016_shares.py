import django.db.models.deletion
from django.db import migrations, models

import terrace.core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0015_read_links"),
    ]

    operations = [
        migrations.AlterField(
            model_name="dependency",
            name="upstream",
            field=models.CharField(max_length=400),
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("consumer", models.CharField(max_length=55)),
                ("address", models.CharField(max_length=400)),
                ("full_address", models.CharField(max_length=400)),
                ("names", models.JSONField()),
                ("digest", terrace.core.db.fields.SealedJSONField()),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="shares", to="workspaces.workspace"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["consumer", "full_address"], name="shares_by_full_address")],
                "constraints": [models.UniqueConstraint(fields=("consumer", "address"), name="one_share_per_consumer")],
            },
        ),
    ]
