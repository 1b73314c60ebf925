"""What differs between two state files.

A state does not mark all that a provider calls sensitive, so masking also goes by names, and only admins get values.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal
from uuid import UUID

from msgspec import Raw

from terrace.accounts.models import User
from terrace.core import exact_json
from terrace.core.errors import Invalid
from terrace.core.schema import Reply, storable
from terrace.state.document import NO_STATE, Instance, StateDocument
from terrace.state.inventory import masked_address
from terrace.state.models import StateVersion, find_version
from terrace.state.values import differing, load, same
from terrace.tenants.models import Role
from terrace.workspaces.inputs import inputs_of, secrets_in
from terrace_masking.redactor import Redactor
from terrace_masking.values import Path, at, marked_paths, parts_of, spell

SECRET_NAME = re.compile(
    r"passw|passphrase|secret|token|credential|private|sensitive|connection_?str|kube_?\w*config|user_data|custom_data"
    r"|(?:^|_)(?:key|keys|data|pem|hash|sas)(?:$|_)",
    re.IGNORECASE,
)
# Every value of such a resource may be the secret itself.
SECRET_TYPE = re.compile(r"password|secret|token|credential|private_key|sensitive|ssm_parameter|^vault_|^random_bytes")
MOST_ATTRIBUTES = 200
LONGEST_VALUE = 20_000
# Past this, a resource is said to differ without being opened.
LARGEST_OPENED = 16 * 1024 * 1024


class ValueDifference(Reply):
    path: str
    before: str | None
    """JSON text. Null when absent, or not shown."""
    after: str | None
    sensitive: bool
    withheld: str
    """Why the values are not shown, if they are not sensitive."""


class StateDifference(Reply):
    address: str
    """Of a resource, or `output.<name>`."""
    action: Literal["added", "removed", "changed"]
    attributes: list[ValueDifference]
    has_more_attributes: bool


@dataclass(frozen=True, slots=True)
class Entry:
    """A resource's instance, or an output in the same form."""

    instance: Instance
    is_secret: bool
    is_output: bool = False

    def values(self) -> Any:
        values = load(self.instance.values)
        status = {"(status)": self.instance.status} if self.instance.status else {}
        return (values if isinstance(values, dict) else {}) | status

    @property
    def is_too_large(self) -> bool:
        return len(self.instance.values) > LARGEST_OPENED

    def marks(self) -> set[Path]:
        return marked_paths(load(self.instance.sensitive_attributes))


class Comparison:
    def __init__(self, before: StateVersion | None, after: StateVersion, *, acting_user: User) -> None:
        workspace = after.workspace
        self.shows_values = workspace.tenant.allows(acting_user, Role.ADMIN)
        self._before, self._after = _entries(before.read() if before else NO_STATE), _entries(after.read())
        # A value may have been made sensitive after either version was stored.
        later = workspace.state_versions.filter(
            number__gte=min(after.number, before.number if before else after.number)
        )
        remembered = (secret for secrets in later.values_list("secrets", flat=True).iterator() for secret in secrets)
        self._redactor = Redactor([*secrets_in(inputs_of(workspace)), *remembered])
        if self.shows_values:
            numbers = [version.number for version in (before, after) if version]
            workspace.tenant.audit(acting_user, "state.compare", workspace.name, versions=numbers)

    @cached_property
    def addresses(self) -> list[str]:
        every = self._before.keys() | self._after.keys()
        differing = (name for name in every if _differ(self._before.get(name), self._after.get(name)))
        return sorted(differing, key=lambda name: (name.startswith("output."), name))

    def difference(self, address: str) -> StateDifference:
        old, new = self._before.get(address), self._after.get(address)
        try:
            shown = list(islice(self._attributes(old, new), MOST_ATTRIBUTES + 1))
        except RecursionError:
            shown = [_hidden("(all)", withheld="too large to show")]
        return StateDifference(
            address=masked_address(address, self._redactor),
            action="changed" if old and new else "added" if new else "removed",
            attributes=shown[:MOST_ATTRIBUTES],
            has_more_attributes=len(shown) > MOST_ATTRIBUTES,
        )

    def _attributes(self, old: Entry | None, new: Entry | None) -> Iterator[ValueDifference]:
        sides = [entry for entry in (old, new) if entry]
        if any(entry.is_too_large for entry in sides):
            yield _hidden("(all)", withheld="too large to show")
            return
        # One mark closes its whole attribute, since a path into a value of no fixed type is ambiguous.
        marks = {mark[:1] for entry in sides for mark in entry.marks()}
        is_secret = any(entry.is_secret for entry in sides)

        def is_closed(path: Path) -> bool:
            named = any(isinstance(step, str) and SECRET_NAME.search(step) for step in path)
            return is_secret or named or any(path[: len(mark)] == mark for mark in marks)

        def stops_at(path: Path) -> bool:
            return not self.shows_values or is_closed(path) or self._holds_secret(spell(path))

        for path, before, after in differing(old.values() if old else {}, new.values() if new else {}, (), stops_at):
            texts = [None if value is None else storable(exact_json.dumps(value)) for value in (before, after)]
            name = "(sensitive)" if self._holds_secret(spell(path)) else storable(spell(path))
            if not self.shows_values:
                yield _hidden(name, withheld="for admins")
            elif stops_at(path) or _has_secret_name([before, after]):
                yield _hidden(name, sensitive=True)
            elif max(len(text or "") for text in texts) > LONGEST_VALUE:
                yield _hidden(name, withheld="too large to show")
            elif any(self._holds_secret(text) for text in texts if text):
                yield _hidden(name, sensitive=True)
            else:
                yield ValueDifference(path=name, before=texts[0], after=texts[1], sensitive=False, withheld="")

    def _holds_secret(self, text: str) -> bool:
        return self._redactor.finds(text) or (self.shows_values and self._marked.finds(text))

    @cached_property
    def _marked(self) -> Redactor:
        return _marked_in([*self._before.values(), *self._after.values()])


def marked_in(state: StateDocument) -> Redactor:
    return _marked_in(_entries(state).values())


def _marked_in(entries: Iterable[Entry]) -> Redactor:
    """A provider can copy a marked value to a place that is not marked."""
    found = Redactor()
    for entry in entries:
        marks = {()} if entry.is_output and entry.is_secret else entry.marks()
        if marks and not entry.is_too_large:
            values = entry.values()
            parts = (part for mark in marks for part in parts_of(at(values, mark)))
            found.add_marked(part for part in parts if isinstance(part, str) and len(part) <= LONGEST_VALUE)
    return found


def earlier_version(version: StateVersion, chosen: str) -> StateVersion | None:
    """The one whose id is `chosen`, or else the one that was current when `version` arrived."""
    if chosen:
        try:
            return find_version(version.workspace, UUID(chosen))
        except ValueError:
            raise Invalid({"from": "must be the id of a state version"}) from None
    earlier = version.workspace.state_versions.filter(number__lt=version.number, set_aside="")
    return earlier.select_related("blob").order_by("-number").first()


def _entries(state: StateDocument) -> dict[str, Entry]:
    entries = {name: Entry(item, bool(SECRET_TYPE.search(of.type))) for name, of, item in state.instances()}
    for name, output in state.outputs.items():
        value = Raw(exact_json.dumps({"value": output["value"]}).encode(errors="replace"))
        entries[f"output.{name}"] = Entry(Instance(attributes=value), bool(output.get("sensitive")), is_output=True)
    return entries


def _differ(old: Entry | None, new: Entry | None) -> bool:
    if old is None or new is None or old.instance.status != new.instance.status:
        return True
    if old.instance.values == new.instance.values:
        return False
    with suppress(RecursionError):
        return old.is_too_large or new.is_too_large or not same(old.values(), new.values())
    return True


def _has_secret_name(value: Any) -> bool:
    return any(SECRET_NAME.search(key) for part in parts_of(value) if isinstance(part, dict) for key in part)


def _hidden(path: str, *, sensitive: bool = False, withheld: str = "") -> ValueDifference:
    return ValueDifference(path=path, before=None, after=None, sensitive=sensitive, withheld=withheld)
