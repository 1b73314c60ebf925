from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("actor", models.CharField(max_length=150)),
                ("action", models.CharField(max_length=64)),
                ("target", models.TextField()),
                ("tenant_id", models.UUIDField(null=True)),
                ("tenant", models.CharField(blank=True, max_length=63)),
                ("details", models.JSONField(default=dict)),
            ],
            options={
                "indexes": [models.Index(fields=["tenant_id", "-id"], name="audit_event_tenant__3a1845_idx")],
            },
        ),
    ]
