from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0014_inherits_state"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="dependency",
            name="one_link_per_upstream",
        ),
        migrations.AddField(
            model_name="dependency",
            name="is_read",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="dependency",
            name="last_read_in",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.AddConstraint(
            model_name="dependency",
            constraint=models.UniqueConstraint(fields=("workspace", "upstream", "is_read"), name="one_link_of_a_kind"),
        ),
    ]
