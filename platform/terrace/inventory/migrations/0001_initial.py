import django.db.models.deletion
from django.db import migrations, models

import terrace.core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0006_credential_report_token"),
        ("workspaces", "0015_read_links"),
    ]

    operations = [
        migrations.CreateModel(
            name="Inventory",
            fields=[
                (
                    "workspace",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="workspaces.workspace",
                    ),
                ),
                ("revision", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(null=True)),
                ("in_backend", terrace.core.db.fields.SealedJSONField(null=True)),
                ("hidden", terrace.core.db.fields.SealedJSONField(null=True)),
                ("is_cut", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="due_inventories"
                    ),
                    models.Index(condition=models.Q(("is_cut", True)), fields=["workspace"], name="cut_inventories"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Sheet",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.BinaryField()),
                ("text", models.TextField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.tenant",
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
        migrations.CreateModel(
            name="Term",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "sheet_id", "text", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("text", models.BinaryField()),
                (
                    "sheet",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="inventory.sheet",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Component",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.BinaryField()),
                (
                    "kind",
                    models.CharField(
                        choices=[("providers", "Providers"), ("modules", "Modules"), ("engines", "Engines")],
                        max_length=16,
                    ),
                ),
                ("source", models.TextField()),
                ("version", models.TextField(blank=True)),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("call", models.TextField(blank=True)),
                ("partial", models.BooleanField(default=False)),
                ("words", models.TextField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="workspaces.workspace"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["tenant", "kind", "position"], name="components_of_tenant")],
                "constraints": [models.UniqueConstraint(fields=("kind", "position"), name="components_in_order")],
            },
        ),
        migrations.AddIndex(
            model_name="sheet",
            index=models.Index(fields=["tenant", "position"], name="sheets_of_tenant"),
        ),
        migrations.AddConstraint(
            model_name="sheet",
            constraint=models.UniqueConstraint(fields=("position",), name="sheets_in_order"),
        ),
        migrations.AddIndex(
            model_name="term",
            index=models.Index(fields=["text", "sheet"], name="sheets_by_term"),
        ),
    ]
