import hashlib
import re
from collections.abc import Iterable
from uuid import UUID

from django.db.models import Max
from django.http import StreamingHttpResponse

from terrace.accounts.models import User
from terrace.blobs.models import Blob
from terrace.core.content import Content, blocks_of
from terrace.core.errors import Conflict, Refusal
from terrace.state.document import NotAState, StateDocument, parse_state
from terrace.state.models import StateVersion, current_state, find_version, state_saved
from terrace.tenants.models import Role
from terrace.workspaces.models import Workspace
from terrace_masking.redactor import occurring


def save_state(
    workspace: Workspace, data: Content, *, run_id: UUID, author: str, secrets: Iterable[str], set_aside: str = ""
) -> StateVersion:
    """Store a run's version, under the workspace's lock. One that cannot follow the current state is set aside."""
    check_not_blank(data)
    current, digest = current_state(workspace), hashlib.sha256(data).hexdigest()
    if current and current.blob.sha256 == digest:
        return current
    repeated = workspace.state_versions.filter(run_id=run_id, blob__sha256=digest).first()
    if repeated and (repeated.set_aside or set_aside):
        return repeated

    version = StateVersion(workspace=workspace, run_id=run_id, created_by=author)
    try:
        document = parse_state(data)
    except NotAState as error:
        version.set_aside = str(error)
        return store_version(version, data, None, secrets)
    version.set_aside = set_aside or str(why_not_next(document.lineage, document.serial, current) or "")
    return store_version(version, data, document, secrets)


def store_version(
    version: StateVersion,
    data: Content,
    document: StateDocument | None,
    secrets: Iterable[str],
    acting_user: User | None = None,
) -> StateVersion:
    workspace, current = version.workspace, current_state(version.workspace)
    if document:
        version.serial, version.lineage = document.serial, document.lineage
        version.resource_count = document.resource_count
    candidates = {*secrets, *(current.secrets if current else [])}
    version.secrets = sorted(occurring(candidates, data))
    version.number = (workspace.state_versions.aggregate(last=Max("number"))["last"] or 0) + 1
    version.blob = Blob.store_blocks(blocks_of(data))
    version.save()
    action = "state.set_aside" if version.set_aside else "state.restore" if version.restored_from else "state.save"
    details: dict[str, object] = {"origin": version.origin}
    if version.run_id:
        number = workspace.runs.filter(pk=version.run_id).values_list("number", flat=True).first()
        details = {"run": str(version.run_id), "run_number": number}
    restored = {"restoredFrom": version.restored_from} if version.restored_from else {}
    workspace.tenant.audit(acting_user, action, workspace.name, version=version.number, **details, **restored)
    if not version.set_aside:
        state_saved.send(StateVersion, version=version)
    return version


def download_state(workspace: Workspace, id: UUID, *, acting_user: User) -> StreamingHttpResponse:
    workspace.tenant.require(acting_user, Role.ADMIN, "download state")
    version = find_version(workspace, id)
    workspace.tenant.audit(acting_user, "state.download", workspace.name, version=version.number)
    headers = {
        "Content-Length": str(version.blob.size),
        "Content-Disposition": f'attachment; filename="{workspace.name}-{version.number}.tfstate"',
        "Cache-Control": "no-store",
    }
    return StreamingHttpResponse(version.blob.stream(), content_type="application/json", headers=headers)


def check_not_blank(data: Content) -> None:
    if not re.search(rb"\S", data):
        raise Refusal("The state is empty.")


def remember_secrets(workspace: Workspace, secrets: set[str]) -> set[str]:
    """Returns those that became sensitive after they entered the state. Once replaced, a plan would show them."""
    current = current_state(workspace)
    if not (current and (unknown := secrets - set(current.secrets))):
        return set()
    if found := occurring(unknown, current.blob.mapped()):
        current.secrets = sorted([*current.secrets, *found])
        current.save(update_fields=["secrets"])
    return found


def why_not_next(lineage: str, serial: int, current: StateVersion | None) -> Conflict | None:
    if current and lineage != current.lineage:
        return Conflict(f"its lineage {lineage} is not the workspace's, {current.lineage}")
    if current and serial < (current.serial or 0):
        return Conflict(f"its serial {serial} is lower than the current one, {current.serial}")
    return None
