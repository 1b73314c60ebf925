"""Leaves the workspaces that exist to the worker's resync, since reading every state would hold up an upgrade."""

from django.apps.registry import Apps
from django.db import migrations
from django.utils import timezone


def make_due(apps: Apps, _: object) -> None:
    inventory, now = apps.get_model("inventory", "Inventory"), timezone.now()
    live = apps.get_model("workspaces", "Workspace").objects.filter(deleted_at=None).values_list("pk", flat=True)
    inventory.objects.bulk_create((inventory(workspace_id=pk, due_at=now) for pk in live), batch_size=1000)


class Migration(migrations.Migration):
    dependencies = [("inventory", "0001_initial")]

    operations = [migrations.RunPython(make_due, migrations.RunPython.noop)]
