from typing import Any

from django.db import migrations


def watch_each_repository(apps: Any, _: object) -> None:
    """The first poll then plans each open pull request again, as its merge."""
    subscriptions = apps.get_model("triggers", "Subscription").objects.exclude(tracked_ref=None)
    wanted = subscriptions.filter(workspace__document__git__pullRequests=True)
    for tenant_id, address in set(wanted.values_list("tracked_ref__tenant", "tracked_ref__repository")):
        apps.get_model("triggers", "WatchedRepository").objects.get_or_create(tenant_id=tenant_id, address=address)


class Migration(migrations.Migration):
    dependencies = [("triggers", "0007_merges_and_polls")]

    operations = [migrations.RunPython(watch_each_repository)]
