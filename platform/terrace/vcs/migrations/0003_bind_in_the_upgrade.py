from typing import Any

from django.db import migrations

from terrace.workspaces.remotes import Address, Remote


def bind_each_source(apps: Any, _: object) -> None:
    """More sources can move than did: a ref that looks like a commit, and an address that names a user."""
    followers, watches = (apps.get_model("triggers", name).objects for name in ("Follower", "Watch"))
    live = apps.get_model("workspaces", "Workspace").objects.filter(deleted_at=None)
    for pk, tenant_id, document in list(live.values_list("pk", "tenant_id", "document")):
        if remote := Remote.of(document):
            defaults = {"repository": Address.parse(remote.url).repository}
            watch, _ = watches.get_or_create(tenant_id=tenant_id, url=remote.url, ref=remote.ref, defaults=defaults)
            followers.update_or_create(workspace_id=pk, defaults={"watch": watch})


class Migration(migrations.Migration):
    dependencies = [("triggers", "0002_what_a_ref_means")]

    operations = [migrations.RunPython(bind_each_source)]
