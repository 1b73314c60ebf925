import uuid

import django.db.models.deletion
from django.db import migrations, models

import terrace.core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("blobs", "0002_keyinuse"),
        ("tenants", "0006_credential_report_token"),
    ]

    operations = [
        migrations.CreateModel(
            name="Module",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=64)),
                ("system", models.CharField(max_length=64)),
                ("shared_with", models.JSONField(default=list)),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="modules", to="tenants.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ModuleVersion",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("version", models.CharField(max_length=128)),
                ("sha256", models.CharField(max_length=64)),
                ("size", models.BigIntegerField()),
                ("contents", terrace.core.db.fields.SealedJSONField(null=True)),
                ("published_by", models.CharField(max_length=150)),
                ("published_at", models.DateTimeField()),
                (
                    "blob",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="blobs.blob"
                    ),
                ),
                (
                    "module",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="registry.module"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="module",
            constraint=models.UniqueConstraint(fields=("tenant", "name", "system"), name="one_module_per_address"),
        ),
        migrations.AddConstraint(
            model_name="moduleversion",
            constraint=models.UniqueConstraint(fields=("module", "version"), name="one_row_per_module_version"),
        ),
    ]
