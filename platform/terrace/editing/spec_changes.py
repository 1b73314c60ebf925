"""What the audit log records of a change to a spec. Every member reads the log, and nothing prunes it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from terrace.audit.changes import changes_between
from terrace.audit.concealing import conceal, mask
from terrace.audit.models import Change, Verb, Withheld, subject_of
from terrace.core.schema import Schema
from terrace.runs.public import audited_subjects
from terrace.tenants.specs import TenantSpec
from terrace.variables.models import VariableSet
from terrace.variables.specs import Variable
from terrace.variables.values import keys_for_inputs, with_secrets
from terrace.workspaces.inputs import stored_secrets
from terrace.workspaces.models import Workspace
from terrace.workspaces.specs import WorkspaceSpec
from terrace_masking.redactor import Redactor

# People put secrets in these, and cannot mark them, so the log would never learn that it must forget one.
UNRECORDED = re.compile(
    r"inline|backend|providersConfig|(backendConfig|env|files|tasks)\[.*\.(value|content|inline|url)", re.DOTALL
)


@dataclass(frozen=True)
class SpecChange:
    """Of a workspace or a set. The variables have their sensitive values."""

    tenant_id: UUID
    subject: str
    fields: list[Change]
    before: Sequence[Variable]
    after: Sequence[Variable]
    # The input variables that code declares sensitive.
    declared: Collection[str]
    # The subjects that share its values: a workspace's sets, or a set's workspaces.
    related: Collection[str]
    # The secrets that a workspace has from its sets.
    inherited: Collection[str] = ()

    def changes(self) -> list[Change]:
        changes = [*self._of_variables(), *self.fields]
        redactor = Redactor([*_secrets([*self.before, *self.after]), *self.inherited])
        for change in changes:
            if not change.key and UNRECORDED.fullmatch(change.field):
                change.withhold(Withheld.UNRECORDED)
            mask(change, redactor)
        return changes

    def conceal_earlier(self) -> None:
        """Takes what has now become secret out of the earlier events."""
        known = {(item.slot, item.value) for item in self.before if item.is_secret}
        new = [item for item in self.after if item.is_secret and (item.slot, item.value) not in known]
        attached = self.inherited if any(change.field == "variableSets" for change in self.fields) else ()
        if new or attached:
            secrets = [*_secrets(new), *attached]
            conceal(self.tenant_id, [self.subject], keys=_keys(new), secrets=secrets, related=self.related)

    def _of_variables(self) -> Iterator[Change]:
        old, new = ({item.slot: item for item in side} for side in (self.before, self.after))
        secret_keys = keys_for_inputs(self.declared) | _keys([*self.before, *self.after])
        for slot, variable in (old | new).items():
            for change in _variable_changes(old.get(slot), new.get(slot)):
                change.key, change.is_environment = variable.title, variable.environment_variable
                if change.is_variable_value and variable.key in secret_keys:
                    change.withhold(Withheld.SENSITIVE)
                yield change


def workspace_change(workspace: Workspace, document: dict[str, Any] | None, secrets: dict[str, str]) -> SpecChange:
    """From the `document` and `secrets` that it had. A new workspace had no document."""
    old = None if document is None else WorkspaceSpec.stored(document)
    before = with_secrets(old.variables, secrets) if old else []
    return SpecChange(
        workspace.tenant_id,
        subject_of("workspace", workspace.name),
        _field_changes(old, workspace.spec),
        before,
        workspace.variables,
        declared=workspace.sensitive_keys,
        related=audited_subjects(workspace),
        inherited=stored_secrets(workspace),
    )


def set_change(old: VariableSet, new: VariableSet, users: Collection[str]) -> SpecChange:
    """`users` are the workspaces whose code decides which of the set's values are secret."""
    declaring = new.tenant.workspaces.exclude(sensitive_keys=[]).values_list("name", "sensitive_keys")
    declared = {key for name, keys in declaring if name in users for key in keys}
    fields = _field_changes(old.spec if old.generation else None, new.spec)
    subject, related = subject_of("set", new.name), [subject_of("workspace", name) for name in users]
    return SpecChange(new.tenant_id, subject, fields, old.variables, new.variables, declared, related)


def tenant_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
    def in_full(document: dict[str, Any]) -> dict[str, Any]:
        # A stored policy leaves `allowSelf` out while it is on.
        allow_self = TenantSpec.stored(document).approval.allow_self
        return document | {"approval": document.get("approval", {}) | {"allowSelf": allow_self}}

    return changes_between(in_full(old), in_full(new))


def _field_changes(old: Schema | None, new: Schema) -> list[Change]:
    """With the defaults, so that a field that returns to its default says what it now is."""
    if old is None:
        return list(changes_between(None, new.as_given() | {"variables": None}))
    before, after = (spec.model_dump(mode="json", by_alias=True, exclude={"variables"}) for spec in (old, new))
    return list(changes_between(before, after))


def _variable_changes(old: Variable | None, new: Variable | None) -> Iterator[Change]:
    before, after = old and old.value, new and new.value
    if not (old and new):
        yield Change(field="value", verb=Verb.ADDED if new else Verb.REMOVED, before=before, after=after)
    elif before != after:
        yield Change(field="value", verb=Verb.CHANGED, before=before, after=after)
    apart, is_whole = {"key", "environment_variable", "phase", "value"}, not (old and new)
    fields = [item and item.model_dump(by_alias=True, exclude=apart, exclude_defaults=is_whole) for item in (old, new)]
    yield from changes_between(fields[0], fields[1])


def _secrets(variables: Sequence[Variable]) -> list[str]:
    return [item.value for item in variables if item.is_secret and item.value]


def _keys(variables: Sequence[Variable]) -> set[str]:
    """Those of the secret variables, however they are spelled."""
    return keys_for_inputs(item.key.removeprefix("TF_VAR_") for item in variables if item.is_secret)
