"""The masked plan: what a runner reports, what is stored, and what the API returns."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Literal, Self, TypeVar

import msgspec
from django.conf import settings
from msgspec import Raw
from pydantic import Field, PrivateAttr

from terrace.blobs.models import Blob
from terrace.core.content import Content, blocks_of, json_list, json_object, mapped
from terrace.core.errors import NotFound, Refusal, TooLarge
from terrace.core.http.messages import parse_json
from terrace.core.schema import Schema
from terrace.runs.models import Run
from terrace_hcl.text import load_exact
from terrace_masking.redactor import Redactor

COMMIT_OR_NONE = "^([0-9a-f]{40}|[0-9a-f]{64})?$"
Action = Literal[
    "unknown", "delete", "replace", "forget", "invoke", "update", "create", "import", "move", "refresh", "read"
]


class AttributeChange(Schema):
    path: str
    before: str | None = None
    """JSON text. Null when absent or sensitive."""
    after: str | None = None
    """JSON text. Null when absent, sensitive or unknown."""
    unknown: bool = False
    sensitive: bool = False
    forces_replacement: bool = False
    note: Literal["added", "removed", "type", "sensitivity"] | None = None
    """A key or an element that only one side has; or a value that stays, while its type or its sensitivity changes."""


class ResourceChange(Schema):
    address: str
    type: str
    action: Action
    """`invoke` is an `action` block's. `refresh` is what a refresh-only plan records. `unknown` is an action or a
    part of the engine's plan that Terrace does not know."""
    previous_address: str | None = None
    import_id: str | None = None
    reason: str | None = None
    triggers: list[str] = []
    """What sets off a replacement by `replace_triggered_by`, or an invocation."""
    create_before_destroy: bool = False
    attributes: list[AttributeChange]
    """Only the ones that change."""


class OutputChange(Schema):
    name: str
    action: Literal["create", "update", "delete"]
    before: str | None = None
    after: str | None = None
    unknown: bool = False
    sensitive: bool = False


Values = TypeVar("Values", AttributeChange, OutputChange)


class Plan(Schema):
    resources: list[ResourceChange]
    outputs: list[OutputChange]


class FailedCheckReport(Schema):
    address: str = Field(max_length=1000)
    message: str = Field(max_length=1000)


class ProviderVersion(Schema):
    source: str
    version: str


class ModuleVersion(Schema):
    name: str
    """Its calls from the root module, joined by dots."""
    source: str
    version: str
    """A registry's version, or a commit. Empty for any other source."""


class PlanOptions(Schema):
    """By the saved plan, so also those that `TF_CLI_ARGS` or a hook gave the engine."""

    destroy: bool = False
    refresh_only: bool = False
    targets: list[str] = []
    excludes: list[str] = []
    replace: list[str] = []


class PlanFacts(Schema):
    """What a plan was made with, and what it found beside its changes."""

    marked_variables: list[str] = []
    scripts: dict[str, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = {}
    """The SHA-256 of each script, by its entry's position in `tasks`."""
    providers: list[ProviderVersion] = []
    modules: list[ModuleVersion] = []
    failed_checks: list[FailedCheckReport] = Field([], max_length=50)
    json_bytes: int = 0
    """The size of the engine's JSON plan."""
    has_changes: bool = True
    sensitive_outputs: list[str] | None = None
    """Once it is applied. The row of an output does not say which of its two values is the sensitive one."""
    workspace: str = Field("", pattern="^([A-Za-z0-9_][-A-Za-z0-9_.:]{0,320})?$")
    """The value of `terraform.workspace`."""
    has_untracked_secrets: bool = False
    """The engine refused to treat a sensitive variable as one."""
    reads_workspace_name: bool = False
    options: PlanOptions = PlanOptions()

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls.stored(run.plan_facts or {})


class PlanReport(Schema):
    has_changes: bool
    plan_sha256: str = Field(pattern="^[0-9a-f]{64}$")
    commit: str = Field(pattern=COMMIT_OR_NONE)
    # Not `\w`, which pydantic takes for every letter in Unicode. Counted 64 times, that costs a process megabytes.
    engine_version: str = Field(pattern="^[-+.A-Za-z0-9_]{1,64}$")
    plan: Plan
    changes_digest: str = Field("", pattern="^([0-9a-f]{64})?$")
    """Of the real changes. It would confirm a guess at a secret, so it is never stored."""
    backend: str = Field("local", pattern="^[A-Za-z0-9_]{1,64}$")
    external_state: str = ""
    is_partial: bool = False
    secrets: list[str] = []
    """Sensitive inputs and their parts, so that the server knows them again in state and outputs."""
    sensitive_outputs: list[str] = []
    masked_keys: list[Annotated[str, Field(pattern="^[0-9a-f]{32}$")]] = []
    """The digests of the `for_each` keys that hold a secret, which may be one that only the runner knows."""
    facts: PlanFacts = PlanFacts()
    _unread_changes: Sequence[Raw] = PrivateAttr(())

    @classmethod
    def read(cls, data: Content) -> Self:
        """Leaves the changes unparsed: together they would take twenty times their size."""
        try:
            fields = msgspec.json.decode(data, type=dict[str, Raw])
            plan = msgspec.json.decode(fields.pop("plan"), type=_Parts)
        except (msgspec.DecodeError, KeyError, ValueError, RecursionError):
            raise Refusal("The body is not the report of a plan.") from None
        rest = {name: parse_json(bytes(value)) for name, value in fields.items()}
        report = cls.parse({**rest, "plan": {"resources": [], "outputs": parse_json(bytes(plan.outputs))}})
        report._unread_changes = plan.resources
        return report

    def store(self) -> tuple[Blob, dict[str, int]]:
        """Returns the stored plan, and its summary."""
        if len(self.plan.resources) + len(self._unread_changes) > settings.MAX_PLAN_CHANGES:
            raise TooLarge("The number of changes", settings.MAX_PLAN_CHANGES, "MAX_PLAN_CHANGES")
        actions = Counter[str]()

        def changes() -> Iterator[ResourceChange]:
            unread = (ResourceChange.parse(parse_json(bytes(raw)), "plan.resources") for raw in self._unread_changes)
            for change in itertools.chain(self.plan.resources, unread):
                actions[change.action] += 1
                # These can come with any action.
                actions.update(imports=change.import_id is not None, moves=change.previous_address is not None)
                yield change

        blob = Blob.store_blocks(blocks_of(mapped(_text(changes(), self.plan.outputs, exclude_defaults=True))))
        replace = actions["replace"]
        return blob, {
            "add": actions["create"] + replace,
            "change": actions["update"],
            "destroy": actions["delete"] + replace,
            "replace": replace,
            "import": actions["imports"],
            "move": actions["moves"],
            "forget": actions["forget"],
            "invoke": actions["invoke"],
            **({"unknown": actions["unknown"]} if actions["unknown"] else {}),
        }


class _Parts(msgspec.Struct):
    resources: list[Raw]
    outputs: Raw


class _Acting(msgspec.Struct):
    action: str


class StoredPlan:
    """Parses one change at a time."""

    def __init__(self, data: Content | Raw) -> None:
        parts = msgspec.json.decode(data, type=_Parts)
        self._changes, self.size = parts.resources, len(parts.resources)
        self.outputs = [OutputChange.stored(item) for item in json.loads(bytes(parts.outputs))]

    def changes(self, order: Callable[[str], int] | None = None) -> Iterator[ResourceChange]:
        """`order` ranks the actions."""
        found = self._changes
        if order:
            found = sorted(found, key=lambda raw: order(msgspec.json.decode(raw, type=_Acting).action))
        return (ResourceChange.stored(json.loads(bytes(raw))) for raw in found)

    def text(self) -> Iterator[bytes | memoryview]:
        """As a `Plan` with every field."""
        return _text(self.changes(), self.outputs, exclude_defaults=False)

    def store(self) -> Blob:
        return Blob.store_blocks(blocks_of(mapped(_text(self.changes(), self.outputs, exclude_defaults=True))))

    def masked(self, redactor: Redactor) -> "StoredPlan | None":
        """None if it shows none of the secrets."""
        outputs = [_masked_values(output, redactor) for output in self.outputs]
        if outputs == self.outputs and all(_masked(change, redactor) == change for change in self.changes()):
            return None
        changes = (_masked(change, redactor) for change in self.changes())
        return StoredPlan(mapped(_text(changes, outputs, exclude_defaults=True)))


def read_plan(run: Run) -> StoredPlan:
    if run.changes is None:
        raise NotFound(f"The run has no plan: its status is {run.status}.")
    return StoredPlan(run.changes.mapped())


def _masked(change: ResourceChange, redactor: Redactor) -> ResourceChange:
    texts = {name: getattr(change, name) for name in ("address", "previous_address", "import_id")}
    attributes = [
        _masked_values(item, redactor).model_copy(update={"path": redactor.redact(item.path)})
        for item in change.attributes
    ]
    masked = {name: redactor.redact(text) for name, text in texts.items() if text}
    return change.model_copy(update={**masked, "attributes": attributes})


def _masked_values(change: Values, redactor: Redactor) -> Values:
    if not any(redactor.hides(load_exact(text)) for text in (change.before, change.after) if text):
        return change
    return change.model_copy(update={"before": None, "after": None, "sensitive": True})


def _text(
    changes: Iterable[ResourceChange], outputs: Iterable[OutputChange], *, exclude_defaults: bool
) -> Iterator[bytes | memoryview]:
    def listed(items: Iterable[Schema]) -> Iterator[bytes]:
        return json_list(
            item.model_dump_json(by_alias=True, exclude_defaults=exclude_defaults).encode() for item in items
        )

    return json_object({"resources": listed(changes), "outputs": listed(outputs)})
