"""Locks, state versions and outputs."""

import hashlib
import uuid
from base64 import b64decode
from typing import Any

from django.http import HttpResponse, HttpResponseBase
from pydantic import Field

from terrace.accounts.models import Token
from terrace.core import exact_json
from terrace.core.conditions import timestamp
from terrace.core.content import Content
from terrace.core.errors import Conflict, Invalid, NotFound
from terrace.outputs.actions import read_outputs
from terrace.state.actions import download_state, why_not_next
from terrace.state.models import current_state, resource_count
from terrace.state_ops.api import uploaded
from terrace.state_ops.locks import lock_for_engine, lock_of, unlock_for_engine
from terrace.state_ops.writes import write_from_engine
from terrace.tenants.models import Role
from terrace.tfe import workspaces
from terrace.tfe.finding import find_workspace, public_id, row_id
from terrace.tfe.jsonapi import Attributes, Call, Resource, every, nothing, one, resource
from terrace.tfe.signatures import signed_address, signer_of
from terrace.workspaces.models import Workspace

# In place of the resources. An empty `state list` would pass for an empty state.
WITHHELD = {
    "mode": "data",
    "type": "terraform_remote_state",
    "name": "only_an_admin_can_read_the_resources",
    "provider": 'provider["terraform.io/builtin/terraform"]',
    "instances": [{"schema_version": 0, "attributes": {}}],
}


class NewState(Attributes):
    md5: str = Field(pattern="^[0-9a-f]{32}$")
    serial: int = 0
    lineage: str = ""
    force: bool = False
    state: str = ""
    """In base64, from engines before 1.6. Later ones upload it next."""


def lock(call: Call, id: str) -> HttpResponse:
    """Each has a new id, so that two commands with one token exclude each other."""
    workspace = find_workspace(call.user, id)
    if not _needs_no_lock(call, workspace):
        lock_id = f"{_prefix(call.token)}{uuid.uuid4().hex}"
        lock_for_engine(workspace, lock_id, "command", "the CLI", acting_user=call.user)
    return workspaces.read(call, id=id)


def unlock(call: Call, id: str) -> HttpResponse:
    workspace = find_workspace(call.user, id)
    if not _needs_no_lock(call, workspace):
        # An empty id would break a lock that the person took with another token.
        unlock_for_engine(workspace, _own_lock(workspace, call.token) or _prefix(call.token), acting_user=call.user)
    return workspaces.read(call, id=id)


def force_unlock(call: Call, id: str) -> HttpResponse:
    workspace = find_workspace(call.user, id)
    unlock_for_engine(workspace, held.id if (held := lock_of(workspace)) else "", acting_user=call.user)
    return workspaces.read(call, id=id)


def current_version(call: Call, id: str) -> HttpResponse:
    workspace = find_workspace(call.user, id)
    if not (version := current_state(workspace)):
        raise NotFound("Terrace holds no state for this workspace.")
    attributes = {
        "serial": version.serial,
        "status": "finalized",
        "resources-processed": True,
        "created-at": timestamp(version.created_at),
        "hosted-state-download-url": call.address(f"workspaces/{id}/states/{public_id('sv', version.id)}"),
    }
    return one(resource("state-versions", _version_id(workspace), attributes))


def version_by_id(call: Call, id: str) -> HttpResponse:
    return current_version(call, public_id("ws", row_id("sv", id)))


def download(call: Call, id: str, version: str) -> HttpResponseBase:
    """`init` and `output` read the state too, so those who may not have it get one with only the outputs."""
    workspace = find_workspace(call.user, id)
    if workspace.tenant.allows(call.user, Role.ADMIN):
        return download_state(workspace, row_id("sv", version), acting_user=call.user)
    found = read_outputs(workspace, reveal=False, acting_user=call.user)
    outputs = {name: output | {"type": _engine_type(output)} for name, output in found.items()}
    head = {"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": WITHHELD["name"]}
    return HttpResponse(exact_json.dumps(head | {"outputs": outputs, "resources": [WITHHELD]}), "application/json")


def create_version(call: Call, id: str) -> HttpResponse:
    workspace = find_workspace(call.user, id)
    workspace.tenant.require(call.user, Role.ADMIN, "use the state")
    new = call.attributes(NewState)
    # Already here, since the CLI shows only the status of a refused upload.
    is_checkable = new.lineage and not new.force
    if is_checkable and (cause := why_not_next(new.lineage, new.serial, current_state(workspace))):
        raise Conflict(
            f"The state was refused, because {cause}. Run force-unlock. "
            "To replace the state anyway, use `terrace state push --force`."
        )
    if new.state:
        try:
            data = b64decode(new.state, validate=True)
        except ValueError:
            raise Invalid({"state": "is not base64"}) from None
        _write(workspace, data, new.md5, call.token, force=new.force)
        return one(resource("state-versions", _version_id(workspace), {"status": "finalized"}), 201)
    subject = f"{id}.{new.md5}.{'force' if new.force else 'next'}"
    addresses = {
        "hosted-state-upload-url": signed_address(call, "state", subject),
        "hosted-json-state-upload-url": signed_address(call, "state", f"{id}.{new.md5}.json"),
    }
    return one(resource("state-versions", _version_id(workspace), {"status": "pending", **addresses}), 201)


def upload(call: Call, subject: str, token: str, signature: str) -> HttpResponse:
    signer, (id, md5, how) = signer_of("state", subject, token, signature), subject.split(".")
    # The engine's second form of the same state, for which Terrace has no use.
    if how != "json":
        _write(find_workspace(signer.user, id), uploaded(call.request), md5, signer, force=how == "force")
    return nothing(200)


def outputs(call: Call, id: str) -> HttpResponse:
    workspace = find_workspace(call.user, id)
    found = read_outputs(workspace, reveal=False, acting_user=call.user)
    withheld = [name for name, output in found.items() if _engine_type(output) != output["type"]]
    if withheld and workspace.tenant.allows(call.user, Role.ADMIN):
        # The CLI fetches a sensitive value next, but decodes it by the type in this list.
        revealed = read_outputs(workspace, reveal=True, acting_user=call.user)
        found = {name: item | {"value": None} if item["sensitive"] else item for name, item in revealed.items()}
    return every([_output(workspace, name, output) for name, output in found.items()])


def output(call: Call, id: str, name: str) -> HttpResponse:
    """The CLI asks for each sensitive one, and would show none if that were refused. It is null but for an admin."""
    workspace = find_workspace(call.user, f"ws-{id}")
    found = read_outputs(workspace, reveal=workspace.tenant.allows(call.user, Role.ADMIN), acting_user=call.user)
    for key in (key for key in found if key.encode().hex() == name):
        return one(_output(workspace, key, found[key]))
    raise NotFound("There is no such output.")


def _output(workspace: Workspace, name: str, output: dict[str, Any]) -> Resource:
    kind = output["type"] if isinstance(output["type"], str) else output["type"][0]
    attributes = {
        "name": name,
        "sensitive": output["sensitive"],
        "value": output["value"],
        "type": {"tuple": "array", "list": "array", "set": "array", "map": "object"}.get(kind, kind),
        "detailed-type": _engine_type(output),
    }
    return resource("state-version-outputs", f"wsout-{workspace.id.hex}-{name.encode().hex()}", attributes)


def _engine_type(output: dict[str, Any]) -> Any:
    """Of a withheld collection or object, only a word such as `map` is left, which is no type to an engine."""
    return "dynamic" if output["type"] in ("list", "set", "tuple", "map", "object") else output["type"]


def _write(workspace: Workspace, data: Content, md5: str, token: Token, *, force: bool) -> None:
    if hashlib.md5(data, usedforsecurity=False).hexdigest() != md5:
        raise Invalid({"md5": "does not match the state"})
    write_from_engine(workspace, data, _own_lock(workspace, token), force=force, acting_user=token.user)


def _version_id(workspace: Workspace) -> str:
    """It stands for whichever version is current. The CLI wants an id before there is a version."""
    return public_id("sv", workspace.id)


def _needs_no_lock(call: Call, workspace: Workspace) -> bool:
    """`workspace delete` asks for one. An editor may delete an empty workspace, and could write nothing under it."""
    is_editor, is_admin = (workspace.tenant.allows(call.user, role) for role in (Role.EDITOR, Role.ADMIN))
    return call.is_from_cli and is_editor and not (is_admin or resource_count(workspace))


def _own_lock(workspace: Workspace, token: Token) -> str:
    """The CLI sends no lock id, so a lock is known by the token that took it."""
    held = lock_of(workspace)
    return held.id if held and held.id.startswith(_prefix(token)) else ""


def _prefix(token: Token) -> str:
    return f"cli-{token.id.hex}-"
