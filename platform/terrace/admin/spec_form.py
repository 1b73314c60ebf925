"""The pages of what has a spec. Their form is the generated one, with every field."""

from typing import Any, ClassVar, TypeVar

from django.http import HttpRequest

from terrace.accounts.authentication import user_of
from terrace.accounts.models import User
from terrace.admin.base import ActionAdmin
from terrace.admin.forms import OVERWRITE
from terrace.core.db.connection import undone_if
from terrace.core.errors import Conflict, Forbidden, Invalid, Refusal
from terrace.core.schema import Schema
from terrace.policies.models import PolicySet
from terrace.tenants.models import Tenant
from terrace.ui.common.pages import posted
from terrace.ui.common.yaml_text import as_yaml
from terrace.ui.forms.form_views import chosen_tenant
from terrace.ui.forms.schema_form import SchemaForm
from terrace.variables.models import VariableSet
from terrace.workspaces.models import Workspace

Row = TypeVar("Row", bound=PolicySet | Tenant | VariableSet | Workspace)


class SpecForm(SchemaForm):
    do_not_call_in_templates = True
    page_part = "admin/terrace/spec_form.html"
    spec: ClassVar[type[Schema]]
    has_tenant = True

    def __init__(self, request: HttpRequest, row: Any) -> None:
        self.row, self.user = row, user_of(request)
        self.tenants = Tenant.objects.order_by("name") if self.has_tenant else Tenant.objects.none()
        owner = row or chosen_tenant(request, self.tenants)
        super().__init__(request, self.spec, row.document if row else {}, owner=owner)

    def create(self, given: dict[str, Any]) -> Any:
        """Calls the action with a name and a spec, and returns the row."""
        raise NotImplementedError

    def update(self) -> Any:
        raise NotImplementedError

    @property
    def seen(self) -> str:
        """Always the present state, so the save after a warning overwrites."""
        return self.fingerprint_of(self.document)

    def require_unchanged(self, current: dict[str, Any]) -> None:
        if self.request.POST.get("seen") != self.fingerprint_of(current):
            raise Conflict(OVERWRITE)

    def posted_tenant(self) -> Tenant:
        if tenant := self.tenants.filter(name=posted(self.request, "tenant")).first():
            return tenant
        raise Invalid({"tenant": "must be one of the tenants"})

    def submit(self) -> Any:
        """None if the form now has a refusal or a review to show."""
        try:
            if self.row is None:
                return self.create({"name": posted(self.request, "name"), "spec": self.read({})})
            with undone_if(not self.is_confirmed()):
                saved = self.update()
        except Refusal as refusal:
            self.explain(refusal)
            return None
        return None if self.review else saved


class OwnedAdmin(ActionAdmin[Row]):
    """For what has a spec, and may belong to a manifest."""

    details_template = "admin/terrace/spec.html"
    ordering = ("name",)

    def title(self, row: Row) -> str:
        return row.name

    def owner(self, row: Row) -> str:
        return "A manifest" if row.manifest_uid else "Terrace"

    def why_read_only(self, row: Row) -> Forbidden | None:
        refusal = Forbidden(f"A manifest owns this {self.noun}. Change it there, or with kubectl.")
        return refusal if row.manifest_uid else None

    def details(self, row: Row, user: User) -> dict[str, object]:
        return {"spec": as_yaml(row.document)} if row.manifest_uid and row.document else {}
