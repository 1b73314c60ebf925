from typing import Any

from django.db import migrations


def store_labels(apps: Any, _: Any) -> None:
    label = apps.get_model("workspaces", "Label")
    labelled = apps.get_model("workspaces", "Workspace").objects.filter(document__has_key="labels")
    for pk, labels in labelled.values_list("pk", "document__labels").iterator():
        label.objects.bulk_create(label(workspace_id=pk, key=key, value=value) for key, value in labels.items())


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0017_description_and_labels")]

    operations = [migrations.RunPython(store_labels, migrations.RunPython.noop)]
