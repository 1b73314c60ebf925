from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cluster", "0002_manifests_and_dependencies"),
    ]

    operations = [
        migrations.AlterField(
            model_name="placed",
            name="tenant_id",
            field=models.UUIDField(),
        ),
        migrations.AddIndex(
            model_name="placed",
            index=models.Index(fields=["tenant_id", "kind", "namespace", "name"], name="placed_by_address"),
        ),
    ]
