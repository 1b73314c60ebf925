import hashlib
import io
from collections.abc import Iterable
from uuid import UUID

from django.db.models import Max

from terrace.blobs.models import Blob
from terrace.core.errors import Refusal
from terrace.core.leaks import occurs_in_json
from terrace.state.document import NotAState, StateDocument, parse_state
from terrace.state.models import StateVersion, current_state
from terrace.workspaces.models import Workspace


def save_state(
    workspace: Workspace, data: bytes, *, run_id: UUID, author: str, secrets: Iterable[str], set_aside: str = ""
) -> StateVersion:
    """Store a version, under the workspace's lock. One that cannot follow the current state is kept, but set aside."""
    if not data.strip():
        raise Refusal("The state is empty.")
    current, digest = current_state(workspace), hashlib.sha256(data).hexdigest()
    if current and current.blob.sha256 == digest:
        return current
    if repeated := workspace.state_versions.filter(run_id=run_id, blob__sha256=digest).exclude(set_aside="").first():
        return repeated

    version = StateVersion(workspace=workspace, run_id=run_id, created_by=author)
    try:
        document = parse_state(data)
    except NotAState as error:
        version.set_aside = str(error)
    else:
        version.serial, version.lineage = document.serial, document.lineage
        version.resource_count = document.resource_count
        version.set_aside = set_aside or _why_not_next(document, current)
    candidates = {*secrets, *(current.secrets if current else [])}
    version.secrets = sorted(secret for secret in candidates if occurs_in_json(secret, data))
    version.number = (workspace.state_versions.aggregate(last=Max("number"))["last"] or 0) + 1
    version.blob = Blob.store(io.BytesIO(data))
    version.save()
    action = "state.set_aside" if version.set_aside else "state.save"
    workspace.tenant.audit(None, action, workspace.name, version=version.number, run=str(run_id))
    return version


def remember_secrets(workspace: Workspace, secrets: Iterable[str]) -> None:
    """A value can become sensitive after it entered the state. Once replaced, it would show as the plan's old value."""
    current = current_state(workspace)
    if current and (unknown := set(secrets) - set(current.secrets)):
        data = current.blob.read()
        if found := [secret for secret in unknown if occurs_in_json(secret, data)]:
            current.secrets = sorted([*current.secrets, *found])
            current.save(update_fields=["secrets"])


def _why_not_next(document: StateDocument, current: StateVersion | None) -> str:
    if current is None:
        return ""
    if document.lineage != current.lineage:
        return f"its lineage {document.lineage} is not the workspace's, {current.lineage}"
    if document.serial < (current.serial or 0):
        return f"its serial {document.serial} is lower than the current one, {current.serial}"
    return ""
