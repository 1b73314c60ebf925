from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from terrace.core.names import Rule
from terrace.core.schema import Schema
from terrace.workspaces.sources import NO_CREDENTIALS, holds_credentials
from terrace.workspaces.specs import ENGINE_VERSION, LabelKey, LabelValue

Action = Literal["plan", "run", "checkDrift", "suspend", "resume", "setLabel", "removeLabel", "setModule", "setEngine"]
ENGINES = {"tofu": "OpenTofu", "terraform": "Terraform"}
# Each action's fields, and the words that complete "began to …" and take the workspaces after them.
ACTIONS: dict[str, tuple[tuple[str, ...], str]] = {
    "plan": ((), "plan"),
    "run": ((), "queue a run in"),
    "checkDrift": ((), "check for drift in"),
    "suspend": ((), "suspend"),
    "resume": ((), "resume"),
    "setLabel": (("key", "value"), "set the label {key}={value} on"),
    "removeLabel": (("key",), "remove the label {key} from"),
    "setModule": (("module", "version"), "set {module} to {version} in"),
    "setEngine": (("engine", "version"), "set {engine} to {version} in"),
}
# Nothing in it can end an HCL string or begin a template.
Version = Annotated[
    str, Rule(r"[-A-Za-z0-9_./+@~<>=!, ]+", 200, "characters of a version, a constraint or a git ref, such as 2.1.0")
]


class BulkChange(Schema):
    action: Action
    """`plan` never applies. `run` queues an ordinary run, which applies as the workspace's approval rule allows."""
    key: LabelKey | None = None
    """The label's key, for `setLabel` and `removeLabel`."""
    value: LabelValue | None = None
    """The label's value, for `setLabel`. It can be empty."""
    module: str | None = Field(None, min_length=1, max_length=2000)
    """The module's registry or git address, for `setModule`."""
    engine: Literal["tofu", "terraform"] | None = None
    """For `setEngine`."""
    version: Version | None = None
    """For `setEngine` a version. For `setModule` a version constraint, or a git ref."""

    @field_validator("module")
    @classmethod
    def check_module(cls, module: str | None) -> str | None:
        if module and holds_credentials(module):
            raise ValueError(NO_CREDENTIALS)
        return module

    @model_validator(mode="after")
    def check_fields(self) -> Self:
        wanted = ACTIONS[self.action][0]
        if set(self.as_given()) - {"action"} != set(wanted):
            raise ValueError(f"{self.action} takes {' and '.join(wanted) or 'no other field'}")
        if self.engine and not ENGINE_VERSION.holds(self.version or ""):
            raise ValueError(f"the version {ENGINE_VERSION.words}")
        return self

    def in_words(self, count: int) -> str:
        """As in "suspend 3 workspaces"."""
        deed = ACTIONS[self.action][1].format_map(self.as_given() | {"engine": ENGINES.get(self.engine or "")})
        return f"{deed} {count:,} workspace{'' if count == 1 else 's'}"
