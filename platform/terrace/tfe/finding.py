"""The CLI's names and ids, and the rows that they stand for."""

import re
from uuid import UUID

from terrace.accounts.models import User
from terrace.core.errors import NotFound
from terrace.tenants.models import Tenant
from terrace.workspaces.models import Workspace
from terrace_protocol.hcp_names import is_called, local_name

HEX_ID = "[0-9a-f]{32}"


def public_id(prefix: str, id: UUID) -> str:
    return f"{prefix}-{id.hex}"


def row_id(prefix: str, public: object) -> UUID:
    if found := re.fullmatch(f"{prefix}-({HEX_ID})", str(public)):
        return UUID(found[1])
    raise NotFound(f"That is not an id that begins with {prefix}-.")


def find_tenant(user: User, organization: str) -> Tenant:
    return Tenant.objects.find(user, local_name(organization))


def name_of(workspace: Workspace) -> str:
    """As the code spells it, which may be with capitals and underscores."""
    spelled = str(workspace.document.get("workspace", ""))
    return spelled if local_name(spelled) == workspace.name else workspace.name


def named_workspace(user: User, organization: str, name: str) -> Workspace:
    workspace = Workspace.objects.find(user, local_name(organization), local_name(name))
    if not is_called(name, workspace.name, name_of(workspace)):
        raise NotFound(f"There is no workspace {name} in {workspace.tenant.name}.")
    return workspace


def find_workspace(user: User, id: object) -> Workspace:
    if workspace := Workspace.objects.visible_to(user).filter(pk=row_id("ws", id)).first():
        return workspace
    raise NotFound("There is no such workspace.")
