"""Every field of a workspace's spec, a section at a time."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.errors import Conflict, Invalid
from terrace.editing.workspaces import DELETION_GOES_ON
from terrace.identity.tokens import subject
from terrace.identity.trust import suits_clouds, trusts_of
from terrace.state.models import resource_count
from terrace.tenants.models import Role
from terrace.ui.common.pages import choice, done, page, posted
from terrace.ui.forms.form_views import answer
from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.forms.shapes import shape_of
from terrace.ui.tenants.members import approval_in_words
from terrace.ui.workspaces.deletion import affected_by_deletion
from terrace.ui.workspaces.saving import save_typed
from terrace.ui.workspaces.workspace_tabs import tab_context
from terrace.workspaces.models import Workspace
from terrace.workspaces.specs import WorkspaceSpec

PLACED = {
    "general": ("General", "tofuVersion terraformVersion workspace retryLimit autoPlan suspend description labels"),
    "source": ("Source", "git module inline upload files gitSSHKey"),
    "backend": ("Backend and providers", "backend backendConfig providersConfig"),
    "values": ("Sets and variable files", "variableSets tfvarsPaths variablesFrom variableFiles"),
    "identity": ("Identity", "identity"),
    "dependencies": ("Dependencies", "dependsOn"),
    "delivery": (
        "Output delivery",
        "outputName outputNamespace outputFormat allOutputs outputs restartConsumers outputTargets",
    ),
    "sharing": ("Sharing", "shareOutputs"),
    "approval": ("Approval", "approval"),
    "drift": ("Drift", "drift"),
    "tasks": ("Tasks", "tasks"),
    "pod": ("Runner pod", "runner runnerAnnotations runnerLabels env envFrom deleteCompletedJobs"),
    "deletion": ("Destroy and delete", "deletionPolicy destroy"),
}


def sections() -> dict[str, tuple[str, list[str]]]:
    """A field that no section names is a general one. `variables` have a tab of their own."""
    fields = shape_of(WorkspaceSpec).fields
    found = {key: (title, [name for name in names.split() if name in fields]) for key, (title, names) in PLACED.items()}
    placed = {"variables", *(name for _, names in found.values() for name in names)}
    found["general"][1].extend(name for name in fields if name not in placed)
    return {key: section for key, section in found.items() if section[1]}


def settings_context(workspace: Workspace, user: User) -> dict[str, Any]:
    return tab_context(workspace, user) | {"sections": [(key, title) for key, (title, _) in sections().items()]}


@page("GET", "HEAD", "POST", of=Workspace)
def show(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    if request.method == "POST":
        workspace.tenant.require(user, Role.EDITOR, "change workspaces")
    section = choice(request, "section", sections()) or "general"
    title, fields = sections()[section]
    context: dict[str, Any] = settings_context(workspace, user) | {
        "section": section,
        "title": title,
        "resource_count": resource_count(workspace),
        "deletion": section == "deletion" and affected_by_deletion(workspace),
        "identity": section == "identity" and _identity_context(workspace),
        "approval": section == "approval" and approval_in_words(workspace),
    }
    editable = context["can_change"] and (section != "sharing" or context["is_admin"])
    form = SchemaForm(request, WorkspaceSpec, workspace.document, fields, editable, workspace)

    def edit(current: dict[str, Any]) -> object:
        if section == "deletion" and workspace.deleting_at:
            raise Conflict(DELETION_GOES_ON)
        spec = form.edit(current)
        if spec.get("destroy") and not current.get("destroy") and posted(request, "name") != workspace.name:
            raise Invalid({"name": f"to destroy the resources, type the workspace's name: {workspace.name}"})
        return spec

    def save() -> HttpResponse:
        updated = save_typed(request, user, workspace, edit)
        if run := new_run_of(updated, workspace):
            return done(request, "Saved. The change queued this run.", run)
        return done(request, "Saved.")

    return answer(form, save, "workspace/settings.html", context)


def _identity_context(workspace: Workspace) -> dict[str, Any]:
    trusts = list(trusts_of(workspace))
    return {
        "issuer": settings.IDENTITY_ISSUER,
        "is_unreachable": any(trust.key != "vault" for trust in trusts) and not suits_clouds(settings.IDENTITY_ISSUER),
        "plan_subject": subject(workspace, "plan"),
        "apply_subject": subject(workspace, "apply"),
        "trusts": trusts,
    }


def new_run_of(updated: Workspace, before: Workspace) -> str:
    """The address of the run that a change queued, if any."""
    runs = updated.runs.filter(inputs_revision__gt=before.inputs_revision).order_by("number")
    run_id = runs.values_list("pk", flat=True).last()
    return reverse("run", args=[run_id]) if run_id else ""
