"""State that people write: through the HTTP backend, as an upload, or by restoring a version."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Max

from terrace.accounts.models import User
from terrace.core.content import Content
from terrace.core.errors import Conflict, Refusal, TooLarge
from terrace.core.queue import Task, enqueue_on_commit
from terrace.outputs.actions import record_outputs
from terrace.outputs.content import under_module_names
from terrace.outputs.models import OutputSet
from terrace.runs.models import UNACKNOWLEDGED, Kind
from terrace.runs.public import (
    BACKEND,
    LINEAGE,
    TERRACE,
    after_state_write,
    count_write,
    note_leftovers,
    set_readiness,
    state_changed,
    tell_witness,
)
from terrace.state.actions import check_not_blank, store_version, why_not_next
from terrace.state.document import NotAState, StateDocument, in_utf8, parse_state, with_serial
from terrace.state.models import StateVersion, VersionOrigin, current_state, find_version, resource_count
from terrace.state_ops.locks import Locked, is_held_by, lock_of
from terrace.tenants.models import Role
from terrace.workspaces.inputs import inputs_of, secrets_in
from terrace.workspaces.models import Adoption, Workspace

# A plan would take the lock between two commands of a script.
PAUSE_AFTER_A_WRITE = timedelta(seconds=30)
DEEDS = {
    VersionOrigin.BACKEND: "written through the backend",
    VersionOrigin.UPLOAD: "uploaded",
    VersionOrigin.RESTORE: "restored",
}


def write_from_engine(
    workspace: Workspace, data: Content, lock_id: str, *, force: bool = False, acting_user: User
) -> None:
    """An engine shows only the status of a refusal, so the audit log gets the reason."""
    workspace.tenant.require(acting_user, Role.ADMIN, "use the state")
    try:
        version = _write_from_engine(workspace, *_received(data), lock_id, acting_user, force=force)
    except Refusal as refusal:
        workspace.tenant.audit(acting_user, "state.refuse", workspace.name, reason=refusal.detail)
        raise
    if version.set_aside:
        raise Conflict(f"The state was set aside as version {version.number}, because {version.set_aside}.")


@transaction.atomic
def _write_from_engine(
    workspace: Workspace, data: Content, document: StateDocument, lock_id: str, user: User, *, force: bool
) -> StateVersion:
    workspace = Workspace.objects.lock_live(workspace.pk)
    held, digest = lock_of(workspace), hashlib.sha256(data).hexdigest()
    if (current := current_state(workspace)) and current.blob.sha256 == digest:
        return current
    version = StateVersion(workspace=workspace, created_by=user.username, origin=VersionOrigin.BACKEND)
    if lock_id and not (held and is_held_by(held, lock_id, user)):
        # Its lock was broken, perhaps in the middle of an apply.
        version.set_aside = "its writer did not hold the lock"
        earlier = workspace.state_versions.filter(blob__sha256=digest, set_aside=version.set_aside).first()
        version = earlier or _store(version, data, document, _known_secrets(workspace), user)
        workspace.save_fields(
            review_reason=f"A state from {user.username}'s engine was set aside as version {version.number}."
        )
        return version
    if held and not lock_id:
        raise Locked(held)
    if cause := _why_not(document, workspace):
        if not force:
            raise Conflict(f"The state was refused, because {cause}.")
        if current and _repeats(current, data):
            return current
        data, document = _renumbered(workspace, data, document)
    return make_current(version, data, document, user)


def upload_state(workspace: Workspace, data: Content, *, force: bool, acting_user: User) -> StateVersion:
    workspace.tenant.require(acting_user, Role.ADMIN, "upload state")
    data, document = _received(data)
    with transaction.atomic():
        workspace = _lock_for(acting_user, workspace)
        if (current := current_state(workspace)) and current.blob.sha256 == hashlib.sha256(data).hexdigest():
            return current
        if cause := _why_not(document, workspace):
            if not force:
                raise Conflict(f"The state was refused, because {cause}. Use force to replace the current one anyway.")
            data, document = _renumbered(workspace, data, document)
        version = StateVersion(workspace=workspace, created_by=acting_user.username, origin=VersionOrigin.UPLOAD)
        return make_current(version, data, document, acting_user)


@transaction.atomic
def restore_state(workspace: Workspace, id: UUID, *, acting_user: User) -> StateVersion:
    workspace.tenant.require(acting_user, Role.ADMIN, "restore state")
    workspace = _lock_for(acting_user, workspace)
    earlier = find_version(workspace, id)
    if earlier == current_state(workspace):
        raise Conflict(f"Version {earlier.number} is the current one.")
    data = earlier.blob.mapped()
    data, document = _renumbered(workspace, data, _read(data))
    version = StateVersion(workspace=workspace, created_by=acting_user.username, origin=VersionOrigin.RESTORE)
    version.restored_from, version.secrets = earlier.number, earlier.secrets
    return make_current(version, data, document, acting_user)


def check_size(data: Content) -> None:
    if len(data) > settings.MAX_STATE_BYTES:
        raise TooLarge("The state's size in bytes", settings.MAX_STATE_BYTES, "MAX_STATE_BYTES")


def _received(data: Content) -> tuple[Content, StateDocument]:
    with _refusing():
        data = in_utf8(data)
    # Some text is longer in UTF-8.
    check_size(data)
    return data, _read(data)


def _read(data: Content) -> StateDocument:
    check_not_blank(data)
    with _refusing():
        return parse_state(data)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except NotAState as error:
        raise Refusal(f"The file cannot be the state: {error}.") from None


def _lock_for(user: User, workspace: Workspace) -> Workspace:
    workspace = Workspace.objects.lock_live(workspace.pk)
    if (held := lock_of(workspace)) and not (held.is_manual and held.holder == user.username):
        raise Locked(held)
    return workspace


def _why_not(document: StateDocument, workspace: Workspace) -> Conflict | None:
    if workspace.external_state and resource_count(workspace) and not document.resource_count:
        return Conflict(f"it is empty, while the {workspace.external_state['backend']} backend holds resources")
    current = current_state(workspace)
    if current and (document.lineage, document.serial) == (current.lineage, current.serial):
        return Conflict(f"it differs from the current one, but has the same serial, {current.serial}")
    return why_not_next(document.lineage, document.serial, current)


def _repeats(current: StateVersion, data: Content) -> bool:
    """Whether a forced write has been made already, under the serial that it was then given."""
    with _refusing():
        return hashlib.sha256(with_serial(data, current.serial or 0)).hexdigest() == current.blob.sha256


def _renumbered(workspace: Workspace, data: Content, document: StateDocument) -> tuple[Content, StateDocument]:
    """Above every serial so far, so that no copy of an earlier version can be pushed over it."""
    highest = workspace.state_versions.filter(lineage=document.lineage).aggregate(last=Max("serial"))["last"]
    if highest is None or highest < document.serial:
        return data, document
    with _refusing():
        data = with_serial(data, highest + 1)
    return data, _read(data)


def _known_secrets(workspace: Workspace) -> list[str]:
    runs = workspace.runs.exclude(reported_secrets=None).exclude(kind=Kind.SPECULATIVE).order_by("-number")
    return [*secrets_in(inputs_of(workspace)), *(runs.values_list("reported_secrets", flat=True).first() or [])]


def make_current(
    version: StateVersion, data: Content, document: StateDocument, user: User, *, deed: str = ""
) -> StateVersion:
    workspace = version.workspace
    _store(version, data, document, [*version.secrets, *_known_secrets(workspace)], user)
    deed = deed or f"The state was {DEEDS[VersionOrigin(version.origin)]} by {user.username}"
    identity = {what: value for what, value in workspace.state_identity.items() if what != LINEAGE} | {BACKEND: TERRACE}
    review_reason = f"{deed}, and no run has confirmed it."
    workspace.save_fields(review_reason=review_reason, external_state=None, state_identity=identity)
    _settle_adoption(workspace, f"{deed}.")
    # Later outputs wait for a run: an old state must not put an old password in an application's Secret.
    if not OutputSet.objects.filter(workspace=workspace).exists():
        outputs = under_module_names(workspace.spec, document.outputs)
        record_outputs(workspace, outputs, destroyed=False, secrets=version.secrets)
    set_readiness(workspace, after_state_write(workspace.readiness, is_empty=not document.resource_count))
    state_changed(
        workspace, f"{deed}.", pause=None if version.origin == VersionOrigin.ADOPTION else PAUSE_AFTER_A_WRITE
    )
    for run in workspace.runs.filter(UNACKNOWLEDGED):
        note_leftovers(run)
    return version


def _settle_adoption(workspace: Workspace, message: str) -> None:
    """A person's state takes the place of the one in a Secret."""
    if workspace.adoption in (Adoption.WAITING, Adoption.SECRET_CHANGED):
        report = workspace.adoption_report | {"reason": Adoption.UPLOADED, "message": message}
    elif workspace.adoption in (Adoption.LOOKING, Adoption.NOT_FOUND):
        report = {"reason": Adoption.NOTHING}
    else:
        return
    workspace.save_fields(adoption_report=report)
    enqueue_on_commit(Task.DISPATCH_RUNS, workspace.tenant_id)
    enqueue_on_commit(Task.RECONCILE_WORKSPACE, workspace.id)


def _store(
    version: StateVersion, data: Content, document: StateDocument, secrets: list[str], user: User
) -> StateVersion:
    count_write()
    # If this fails, the next resync tells the witness.
    transaction.on_commit(tell_witness, robust=True)
    return store_version(version, data, document, secrets, user)
