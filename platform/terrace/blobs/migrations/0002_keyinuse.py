from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blobs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="KeyInUse",
            fields=[
                ("id", models.CharField(max_length=8, primary_key=True, serialize=False)),
            ],
        ),
    ]
