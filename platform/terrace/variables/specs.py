import re
from typing import Self

from pydantic import Field, model_validator

from terrace.core.names import VariableKey
from terrace.core.schema import Schema

# These would move or encrypt the state file, out of the runner's sight.
RESERVED_ENVIRONMENT = {"TF_WORKSPACE", "TF_DATA_DIR", "TF_ENCRYPTION"}
LONGEST_ENVIRONMENT_ENTRY = 128 * 1024
MOVES_STATE = re.compile(r"""(^|[\s"'])--?(state|backend)""")


class Variable(Schema):
    key: VariableKey
    """The name of the variable."""
    value: str | None = None
    """A literal string, unless `hcl` is set. A key with no value only declares."""
    environment_variable: bool = False
    """Set it in the engine's environment, instead of as an input variable."""
    sensitive: bool = False
    """The value is write-only: reads omit it, and an update that omits it keeps it."""
    hcl: bool = False
    """The value is an HCL expression, such as a list or a map."""
    description: str = Field("", max_length=1000)
    """A note for people. Changing it queues no run."""

    @model_validator(mode="after")
    def check_environment(self) -> Self:
        if self.environment_variable:
            if self.hcl:
                raise ValueError("an environment variable is always a string, so it cannot be hcl")
            if self.key in RESERVED_ENVIRONMENT or self.key.startswith("TERRACE_"):
                raise ValueError(f"the environment variable {self.key} is reserved")
            if len(f"{self.key}={self.value or ''}".encode()) >= LONGEST_ENVIRONMENT_ENTRY:
                raise ValueError("is over Linux's limit of 128 KiB for an environment variable")
            if self.key.startswith("TF_CLI_ARGS") and MOVES_STATE.search(self.value or ""):
                raise ValueError(
                    f"{self.key} cannot hold -state, -state-out or -backend-config: Terrace keeps the state"
                )
        return self

    @property
    def slot(self) -> str:
        """An input variable and an environment variable may share a key."""
        return f"{'env' if self.environment_variable else 'var'}:{self.key}"
