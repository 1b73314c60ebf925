"""One variable of a workspace or a set, with all its fields."""

import re
from collections.abc import Collection
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from terrace.accounts.models import User
from terrace.core.db.connection import undone_if
from terrace.core.errors import Invalid, NotFound, Refusal
from terrace.core.schema import fingerprint
from terrace.editing.variable_sets import SetChange, update_set
from terrace.tenants.models import Role
from terrace.ui.common.pages import done, page, posted, query
from terrace.ui.forms.form_views import answer
from terrace.ui.forms.schema_form import SchemaForm
from terrace.ui.forms.shapes import shape_of
from terrace.ui.forms.variable_rows import NEW_KEY, REFERENCES, by_slot
from terrace.ui.variables.merged_variables import overriding
from terrace.ui.variables.sets import role_to_change, save_reviewed
from terrace.ui.workspaces.saving import save_typed
from terrace.ui.workspaces.workspace_settings import new_run_of
from terrace.variables.models import VariableSet
from terrace.variables.specs import Variable
from terrace.workspaces.models import Workspace

FIRST = ("key", "value", "description", "sensitive", "hcl", "environmentVariable", "credential", "phase")
WITHOUT_TEXT = (*REFERENCES, "sensitive", "credential", "awaitsValue")


class VariableForm(SchemaForm):
    owner: Workspace | VariableSet

    @property
    def slot(self) -> str:
        """Empty for a new variable."""
        return query(self.request, "slot")

    @property
    def secrets(self) -> Collection[str]:
        return [self.slot] if self.slot in self.owner.secrets else []

    @property
    def is_removal(self) -> bool:
        """The review's button does not repeat which button led to it."""
        is_asked = "remove" in self.request.POST or posted(self.request, "confirm") == fingerprint([], [self.slot])
        return is_asked and bool(self.slot) and isinstance(self.owner, Workspace)

    @property
    def removed_secrets(self) -> list[str]:
        return list(self.secrets) if self.is_removal else []

    def edit(self, current: dict[str, Any]) -> dict[str, Any]:
        """Takes and returns the owner's whole spec."""
        variables, slot = by_slot(current.get("variables", [])), self.slot
        if slot:
            self.require_unchanged(variables.get(slot, {}))
        if self.is_removal:
            variables.pop(slot, None)
        else:
            variables = _with(variables, slot, self.read(variables.get(slot, {})), has_secret=bool(self.secrets))
        return current | {"variables": list(variables.values())}

    def explain(self, refusal: Refusal) -> None:
        if isinstance(refusal, Invalid):
            refusal = Invalid(
                {re.sub(r"^spec\.variables\[\d+\]\.?", "", path): cause for path, cause in refusal.fields.items()}
            )
        super().explain(refusal)


@page("GET", "POST", of=Workspace)
def of_workspace(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    workspace.tenant.require(user, Role.EDITOR, "change workspaces")
    form = _form(request, user, workspace)
    back = reverse("workspace-variables", args=[workspace.tenant.name, workspace.name])

    def save() -> HttpResponse | None:
        with undone_if(not form.is_confirmed()):
            queued = new_run_of(save_typed(request, user, workspace, form.edit, asks=not form.review), workspace)
        return None if form.review else done(request, "Saved. The change queued a run." if queued else "Saved.", back)

    return answer(form, save, "variable_form.html", {"back": back})


@page("GET", "POST", of=VariableSet)
def of_set(request: HttpRequest, user: User, found: VariableSet) -> HttpResponse:
    found.tenant.require(user, role_to_change(found), "change this set")
    form = _form(request, user, found)

    def update(dry_run: bool) -> SetChange:
        return update_set(found, form.edit, acting_user=user, dry_run=dry_run)

    context = {"back": reverse("set", args=[found.tenant.name, found.name]), "is_set": True}
    return answer(form, lambda: save_reviewed(form, update), "variable_form.html", context)


def with_a_value(variable: dict[str, Any]) -> dict[str, Any]:
    """An empty box means the empty string, unless the value is hidden or comes from elsewhere."""
    return variable if any(variable.get(field) for field in WITHOUT_TEXT) else {"value": ""} | variable


def _form(request: HttpRequest, user: User, owner: Workspace | VariableSet) -> VariableForm:
    owner.require_owner(user)
    slot, key = query(request, "slot"), query(request, "key")
    fields = list(dict.fromkeys([*FIRST, *shape_of(Variable).fields]))
    start = by_slot(owner.document.get("variables", [])).get(slot, {})
    if slot and not start and request.method == "GET":
        raise NotFound(f"There is no variable {slot.partition(':')[2]} in {owner.name}.")
    if isinstance(owner, VariableSet):
        fields.remove("dependencyRef")
    elif key and not slot:
        start = overriding(owner, key, is_environment="environment" in request.GET, phase=query(request, "phase"))
    return VariableForm(request, Variable, start, fields, owner=owner)


def _with(variables: dict[str, Any], slot: str, typed: dict[str, Any], *, has_secret: bool) -> dict[str, Any]:
    """The variable keeps its place in the list, also under a new key."""
    before = variables.get(slot, {})
    variable = Variable.parse(typed if before and "value" not in before else with_a_value(typed))
    if variable.slot != slot and variable.slot in variables:
        raise Invalid({"key": f"there is a variable {variable.title} already"})
    if has_secret and variable.key != before["key"] and variable.value is None and not variable.is_reference:
        raise Invalid({"value": NEW_KEY})
    return variables | {slot or variable.slot: variable.as_given()}
