from django.db import migrations

import terrace.core.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0005_listed_in_manifest"),
    ]

    operations = [
        migrations.AddField(
            model_name="credential",
            name="report_token",
            field=terrace.core.db.fields.SealedJSONField(null=True),
        ),
    ]
