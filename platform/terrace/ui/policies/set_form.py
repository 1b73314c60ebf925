"""The form of a policy set, in the pages and the admin. It saves only what it has previewed."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import QueryDict

from terrace.accounts.authentication import user_of
from terrace.core.errors import NotFound
from terrace.editing import policy_sets as actions
from terrace.editing.api.policy_sets import NewClusterPolicySet, NewPolicySet
from terrace.policies.models import PolicySet, Preview, require_policy_admin, spec_class
from terrace.policies.specs import PolicySetSpec
from terrace.tenants.models import Tenant
from terrace.ui.common.pages import Problem, posted
from terrace.ui.forms.controls import Control, as_typed
from terrace.ui.forms.schema_form import SchemaForm

FIRST_FILES = {"main.rego": ""}
ORDER = ("description", "enforcement", "tenants", "workspaces")
PLACE = re.compile(r"(.+?), line \d+")


class PolicyForm(SchemaForm):
    @property
    def files(self) -> Control:
        return next(each for each in self.controls if each.name == "files")

    @property
    def main_controls(self) -> list[Control]:
        return [each for name in ORDER for each in self._without_files if each.name == name]

    @property
    def further_controls(self) -> list[Control]:
        return [each for each in self._without_files if each.name not in ORDER]

    @property
    def _without_files(self) -> list[Control]:
        return [each for each in self.controls if each.name != "files"]

    def untouched(self) -> QueryDict:
        files = dict(sorted(self.document.get("files", FIRST_FILES).items()))
        return as_typed(self.shape, self.document | {"files": files})

    def create_previewed(self, tenant: Tenant | None) -> PolicySet | None:
        """None if `review` now has a preview to show."""
        user = user_of(self.request)
        require_policy_admin(tenant, user)
        given = {"name": posted(self.request, "name"), "spec": self.read({})}
        new = (NewPolicySet if tenant else NewClusterPolicySet).parse(given)
        return self._save_previewed(
            tenant,
            new.spec,
            lambda dry_run: actions.create_policy_set(tenant, new.name, new.spec, acting_user=user, dry_run=dry_run),
        )

    def update_previewed(self, found: PolicySet) -> PolicySet | None:
        user = user_of(self.request)
        require_policy_admin(found.tenant, user)
        found.require_owner(user)
        return self._save_previewed(
            found.tenant,
            spec_class(found.tenant).parse(self.edit(found.document), "spec"),
            lambda dry_run: actions.update_policy_set(found, self.edit, acting_user=user, dry_run=dry_run),
        )

    def _save_previewed(
        self, tenant: Tenant | None, spec: PolicySetSpec, change: Callable[[bool], PolicySet]
    ) -> PolicySet | None:
        """`change` takes `dry_run`."""
        if self._was_previewed(tenant, spec.as_given()):
            return change(False)
        preview = actions.preview_policy_set(change(True), acting_user=user_of(self.request), wait=False)
        self.review = {"preview": preview, "is_repeated": "previewed" in self.request.POST}
        return None

    def _was_previewed(self, tenant: Tenant | None, document: dict[str, Any]) -> bool:
        with suppress(NotFound, ValueError):
            preview = Preview.objects.find(user_of(self.request), UUID(posted(self.request, "previewed")))
            return (preview.tenant, preview.document) == (tenant, document)
        return False

    def _problem(self, path: str, cause: str) -> Problem:
        """A compile error goes to the file that it names."""
        place = PLACE.match(cause) if path == "spec.files" else None
        if place and (known := self._places.get(f"files.{place[1]}")):
            return Problem(cause, field=known[0])
        return super()._problem(path, cause)
