from django.db import migrations, models

import terrace.core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="SigningKey",
            fields=[
                ("number", models.IntegerField(primary_key=True, serialize=False)),
                ("public", models.JSONField()),
                ("private_pem", terrace.core.db.fields.SealedBytesField()),
                ("created_at", models.DateTimeField()),
                ("signs_from", models.DateTimeField()),
            ],
        ),
    ]
