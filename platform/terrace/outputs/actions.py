from collections.abc import Iterable
from typing import Any

from django.db import transaction

from terrace.accounts.models import User
from terrace.core import exact_json
from terrace.core.errors import Conflict, Forbidden
from terrace.core.names import NamespaceName, ObjectName
from terrace.core.queue import Task, enqueue_on_commit
from terrace.core.schema import Schema
from terrace.outputs.content import content_for
from terrace.outputs.models import OutputSet
from terrace.outputs.sensitivity import marked, marked_for_set_edits
from terrace.outputs.sharing import publish_shares
from terrace.tenants.models import Role
from terrace.workspaces.models import Workspace
from terrace.workspaces.targets import OutputTarget
from terrace_masking.redactor import Redactor


class SecretTakeover(Schema):
    namespace: NamespaceName | None = None
    """Default: that of the output Secret."""
    name: ObjectName | None = None
    """Default: the output Secret. Otherwise one of `outputTargets`."""


def record_outputs(workspace: Workspace, found: dict[str, Any], *, destroyed: bool, secrets: list[str]) -> None:
    """`found` are a state's outputs. Call under the workspace's lock."""
    redactor = Redactor(secrets)
    outputs = {name: marked(found[name], redactor) for name in sorted(found) if found[name]["value"] is not None}
    document = exact_json.dumps(outputs).encode(errors="replace")

    stored = OutputSet.objects.filter(workspace=workspace).first() or OutputSet(workspace=workspace)
    if (stored.document, stored.destroyed) == (document, destroyed):
        return
    stored.document, stored.destroyed = document, destroyed
    stored.revision += 1
    stored.save()
    publish_shares(workspace)
    # Without a generation the report reads as pending, so nobody takes the old Secret for the new one.
    workspace.save_fields(delivery_report={"reason": "Pending"})
    enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)


def hide_in_outputs(workspace: Workspace, secrets: Iterable[str]) -> None:
    """Their values stay as they are. Call under the workspace's lock."""
    if stored := OutputSet.objects.filter(workspace=workspace).first():
        record_outputs(workspace, stored.outputs, destroyed=stored.destroyed, secrets=list(secrets))


def read_outputs(workspace: Workspace, *, reveal: bool, acting_user: User) -> dict[str, dict[str, Any]]:
    """Sensitive values are null unless revealed, which is for admins and is audited."""
    stored = OutputSet.objects.filter(workspace=workspace).first()
    outputs = marked_for_set_edits(workspace, stored.outputs) if stored else {}
    sensitive = [name for name, output in outputs.items() if output["sensitive"]]
    if reveal:
        workspace.tenant.require(acting_user, Role.ADMIN, "reveal sensitive outputs")
        workspace.tenant.audit(acting_user, "outputs.reveal", workspace.name, names=sensitive)
    else:
        for name in sensitive:
            # An object's type lists its keys, which can be secret too.
            kind = outputs[name]["type"]
            outputs[name].update(value=None, type=kind[0] if isinstance(kind, list) and kind else kind)
    return outputs


def absent_keys(workspace: Workspace) -> dict[str, str]:
    """The keys of any target that get no value, each with the output that it names."""
    if not (stored := OutputSet.objects.filter(workspace=workspace, destroyed=False).first()):
        return {}
    spec, outputs = workspace.spec, stored.outputs
    contents = (content_for(target, spec, outputs) for target in workspace.output_targets)
    return {key: name for content in contents for key, name in content.absent.items()}


def conflicting_secret_at(workspace: Workspace, namespace: str, name: str) -> dict[str, str] | None:
    """The Secret that the last delivery found in its way: its `uid`, and why it can `never` be taken over."""
    conflicting_secrets: dict[str, dict[str, str]] = workspace.current_delivery.get("conflicting_secrets", {})
    return conflicting_secrets.get(f"Secret/{namespace}/{name}")


def was_quoted(workspace: Workspace, target: OutputTarget) -> bool:
    return target.kind == "Secret" and f"{target.namespace}/{target.name}" in workspace.quoted_secrets


def why_barred(workspace: Workspace, namespace: str, user: User) -> Forbidden | None:
    """A grant lets a tenant add Secrets to another team's namespace, not replace that team's."""
    if user.is_superuser or namespace in workspace.tenant.spec.run_namespaces:
        return None
    return Forbidden(
        f"{namespace} is not one of the tenant's run namespaces, so only a platform administrator can take it over."
    )


@transaction.atomic
def ask_takeover(workspace: Workspace, wanted: SecretTakeover, *, acting_user: User) -> str:
    """Records an admin's wish to deliver into someone else's Secret, which the worker carries out.

    Returns the Secret's address. The wish holds only for the object that the conflict was about.
    """
    workspace.tenant.require(acting_user, Role.ADMIN, "take over a Secret")
    workspace = Workspace.objects.lock_live(workspace.pk)
    namespace, name = wanted.namespace or workspace.output_target[0], wanted.name or workspace.output_target[1]
    address = f"{namespace}/{name}"
    if not (conflicting := conflicting_secret_at(workspace, namespace, name)):
        raise Conflict(
            f"The last delivery found no conflict at the Secret {address}, so there is nothing to take over."
        )
    if conflicting["never"]:
        raise Conflict(f"The Secret {address} cannot be taken over: {conflicting['never']}.")
    if barred := why_barred(workspace, namespace, acting_user):
        raise barred
    if conflicting["uid"] not in workspace.takeover_uids:
        workspace.save_fields(takeover_uids=[*workspace.takeover_uids, conflicting["uid"]])
        workspace.tenant.audit(acting_user, "outputs.take_over", workspace.name, secret=address, uid=conflicting["uid"])
    enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)
    return address
