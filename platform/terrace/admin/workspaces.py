from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from terrace.accounts.models import User
from terrace.admin.base import link, list_link
from terrace.admin.spec_form import OwnedAdmin, SpecForm
from terrace.editing import variable_sets as set_actions
from terrace.editing import workspaces as actions
from terrace.editing.api.variable_sets import NewVariableSet
from terrace.editing.api.workspaces import NewWorkspace
from terrace.runs.models import Run
from terrace.runs.public import SHOWN_STATUS, STATUS_WORDS, shown_status
from terrace.ui.workspaces.deletion import deletion_page
from terrace.ui.workspaces.retained import ask_before_taking_over
from terrace.ui.workspaces.workspace_settings import sections
from terrace.variables.models import VariableSet
from terrace.variables.specs import VariableSetSpec
from terrace.workspaces.models import Workspace
from terrace.workspaces.specs import WorkspaceSpec


def badge(status: str, text: str) -> str:
    return format_html('<span class="badge" data-status="{}">{}</span>', status, text)


class SetForm(SpecForm):
    spec = VariableSetSpec

    def create(self, given: dict[str, Any]) -> VariableSet:
        new = NewVariableSet.parse(given)
        return set_actions.create_set(self.posted_tenant(), new.name, new.spec, acting_user=self.user).variable_set

    def update(self) -> VariableSet:
        return set_actions.update_set(self.row, self.edit, acting_user=self.user).variable_set


class Sets(OwnedAdmin[VariableSet]):
    shows, noun, plural = VariableSet, "variable set", "Variable sets"
    purpose = "Variables that workspaces share. A sensitive value can be replaced, but not read."
    add_form = edit_form = SetForm
    list_display = ("name", "tenant", "reach", "owner")
    list_filter = ("tenant",)
    search_fields = ("name", "tenant__name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[VariableSet]:
        return super().get_queryset(request).defer("secrets")

    @admin.display(description="Applies to")
    def reach(self, row: VariableSet) -> str:
        spec = row.spec
        limits = (f", limited to {spec.workspaces}" if spec.workspaces else "") + (
            ", enforced" if spec.enforced else ""
        )
        return f"{'All' if spec.all_workspaces else 'Attached'} workspaces{limits}"

    def facts(self, row: VariableSet) -> dict[str, object]:
        return {"Tenant": link(row.tenant), "Workspaces": ", ".join(set_actions.users_of(row)) or "None"}

    def removal_effect(self, row: VariableSet) -> str:
        if row.is_kept_by_manifest:
            return ""
        return "Its values are lost, and the workspaces that used them are planned again."

    def remove(self, row: VariableSet, user: User) -> None:
        set_actions.delete_set(row, acting_user=user)


class WorkspaceForm(SpecForm):
    spec = WorkspaceSpec
    layout = {"Source": [], "Variables": ["variables"]} | dict(sections().values())
    folded = layout.keys() - {"Source", "Variables"}

    def create(self, given: dict[str, Any]) -> Workspace:
        new = NewWorkspace.parse(given)
        return actions.create_workspace(self.posted_tenant(), new.name, new.spec, acting_user=self.user)

    def update(self) -> Workspace:
        return actions.update_workspace(self.row, self.edit, acting_user=self.user)


class Workspaces(OwnedAdmin[Workspace]):
    shows, noun, plural = Workspace, "workspace", "Workspaces"
    purpose = "Every tenant's workspaces. A change of inputs queues a run, as it does anywhere else."
    add_form = edit_form = WorkspaceForm
    list_display = ("name", "tenant", "status", "owner")
    list_filter = ("tenant", "run_status")
    search_fields = ("name", "description", "tenant__name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Workspace]:
        return (
            super().get_queryset(request).filter(deleted_at=None).defer("secrets").annotate(shown_status=SHOWN_STATUS)
        )

    @admin.display(ordering="run_status")
    def status(self, row: Workspace) -> str:
        status = shown_status(row)
        return badge(status, "Deleting" if row.deleting_at else STATUS_WORDS[status])

    def facts(self, row: Workspace) -> dict[str, object]:
        return {
            "Tenant": link(row.tenant),
            "Status": self.status(row),
            "Namespace": row.namespace,
            "Runs": list_link(Run, "List", workspace__id__exact=row.pk),
            "Its page": format_html('<a href="{}">Open</a>', reverse("workspace", args=[row.tenant.name, row.name])),
        }

    def removal_address(self, row: Workspace) -> str:
        """The workspace's own page, where one chooses what becomes of the resources."""
        return "" if row.manifest_uid else deletion_page(row)

    def confirm_new(self, request: HttpRequest, row: Workspace) -> None:
        ask_before_taking_over(request, row)
