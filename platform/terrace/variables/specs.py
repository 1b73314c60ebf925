import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from terrace.core.names import NamespaceName, Rule, TenantName, VariableKey, WorkspaceName
from terrace.core.schema import Schema
from terrace.variables.references import EnvVarSource
from terrace_protocol.work import title_of

# These would move or encrypt the state file, out of the runner's sight.
RESERVED_ENVIRONMENT = {"TF_WORKSPACE", "TF_DATA_DIR", "TF_ENCRYPTION"}
LONGEST_ENVIRONMENT_ENTRY = 128 * 1024
# The place of TF_VAR_* in the order of precedence.
TF_VAR_LEVEL = 2
STEERS = re.compile(r"""(^|[\s"'])--?(state|backend|var)""")
PodPath = Annotated[str, Field(pattern="^/.", max_length=1000)]


class Upstream(Schema):
    name: WorkspaceName
    """A workspace of the same tenant."""
    namespace: NamespaceName | None = None
    """One of the tenant's run namespaces. Default: this workspace's."""


class UpstreamOutput(Upstream):
    name: WorkspaceName
    """The workspace that has the output."""
    tenant: TenantName | None = None
    """Its tenant. Another tenant must share the output with yours, in `shareOutputs`. Default: this workspace's."""
    namespace: NamespaceName | None = None
    """Its namespace. Default: the one that `dependsOn` gives for that name, or else this workspace's. In another
    tenant: that tenant's home namespace."""
    key: str = Field(min_length=1, max_length=255)
    """One of that workspace's `outputs[].key`, or else the name of one of its outputs. In another tenant: always the
    name of an output."""


class Variable(Schema):
    key: VariableKey
    """The name of the variable."""
    value: str | None = None
    """A literal string, unless `hcl` is set. A variable without any value is only declared."""
    environment_variable: bool = False
    """Set it in the engine's environment, instead of as an input variable."""
    sensitive: bool = False
    """Make the value write-only: the API never returns it, and an update that omits it keeps it. In a manifest, use
    `valueFrom` instead."""
    hcl: bool = False
    """The value is an HCL expression, such as a list or a map."""
    value_from: EnvVarSource | None = None
    """Read the value from a reference, as in a pod's `env`. A value from a Secret is sensitive."""
    value_from_file: PodPath | None = None
    """Read the value from a file in the pod, without its last line break. The value is sensitive."""
    dependency_ref: UpstreamOutput | None = None
    """Use another workspace's output as the value, with its type and sensitivity. It implies `dependsOn`. A variable
    set cannot use it."""
    credential: bool = False
    """Marks a sensitive environment variable, such as a cloud key, that you can rotate without starting a run or
    voiding an approval."""
    phase: Literal["plan", "apply"] | None = None
    """Give a `credential` only to plans, or only to approved applies, which then run in a fresh pod. A key can appear
    once for each phase."""
    awaits_value: bool = False
    """Marks a variable whose value someone must still enter. Until then, a run fails unless a stronger value overrides
    it. Terrace removes the mark when the variable gets a value."""
    description: str = Field("", max_length=1000)
    """A note for people. Changing it queues no run."""

    @model_validator(mode="after")
    def check_origin(self) -> Self:
        if sum(map(bool, (self.value, self.value_from, self.value_from_file, self.dependency_ref))) > 1:
            raise ValueError("takes only one of value, valueFrom, valueFromFile and dependencyRef")
        if self.credential:
            if self.dependency_ref:
                raise ValueError("a dependencyRef is an input, so it cannot be a credential")
            if self.key.startswith(("TF_VAR_", "TF_CLI_ARGS")):
                raise ValueError(
                    f"{self.key} is an input, so it cannot be a credential; "
                    "use the environment variable that the provider itself reads"
                )
            self.sensitive = self.environment_variable = True
        if self.phase and not self.credential:
            raise ValueError("only a credential can have a phase")
        if self.phase and self.value_from_file:
            raise ValueError("cannot have a phase, since the pods of both phases can read a valueFromFile")
        return self

    @model_validator(mode="after")
    def check_environment(self) -> Self:
        if self.environment_variable:
            if self.hcl:
                raise ValueError("an environment variable is always a string, so it cannot be hcl")
            if self.key in RESERVED_ENVIRONMENT or self.key.startswith("TERRACE_"):
                raise ValueError(f"the environment variable {self.key} is reserved")
            if len(f"{self.key}={self.value or ''}".encode()) >= LONGEST_ENVIRONMENT_ENTRY:
                raise ValueError("is over Linux's limit of 128 KiB for an environment variable")
            if self.key.startswith("TF_CLI_ARGS") and (self.is_reference or STEERS.search(self.value or "")):
                raise ValueError(f"{self.key} must be a plain value without -state, -backend-config or -var options")
        return self

    @property
    def is_reference(self) -> bool:
        return bool(self.value_from or self.value_from_file or self.dependency_ref)

    @property
    def is_secret(self) -> bool:
        return bool(self.sensitive or self.value_from_file or (self.value_from and self.value_from.secret_key_ref))

    @property
    def title(self) -> str:
        return title_of(self.key, self.phase)

    @property
    def slot(self) -> str:
        """An input variable and an environment variable may share a key, and so may the credentials of two phases."""
        return f"{'env' if self.environment_variable else 'var'}:{self.title}"


class RunVariable(Variable):
    key: Annotated[str, Rule(r"[^\W\d][-\w]*", 255, "letters, digits, '_' and '-', and start with a letter or '_'")]
    """The name of the variable."""
    passed_as: Literal["-var", "TF_VAR"] | None = None
    """Treat the value as the engine treats a `-var` flag or a `TF_VAR_` variable: it is HCL if the variable's type is
    `any` or a collection. The code must declare a `-var`. Every variable file overrides a `TF_VAR`, and the run does
    not show its value."""

    @model_validator(mode="after")
    def check_passed_as(self) -> Self:
        if self.passed_as and (self.hcl or self.environment_variable):
            raise ValueError("passedAs cannot be combined with hcl or environmentVariable")
        return self

    @property
    def engine_rules(self) -> dict[str, object]:
        """What `passedAs` changes in its entry of a run's inputs. With a null `hcl`, the runner goes by the type."""
        rank = {"level": TF_VAR_LEVEL} if self.passed_as == "TF_VAR" else {}
        return {"passedAs": self.passed_as, "hcl": None, **rank} if self.passed_as else {}


def _unlinked(variable: Variable) -> Variable:
    if variable.dependency_ref:
        raise ValueError("only a workspace's own variables can have a dependencyRef")
    return variable


SharedVariable = Annotated[Variable, AfterValidator(_unlinked)]
OneRunVariable = Annotated[RunVariable, AfterValidator(_unlinked)]


class VariableSetSpec(Schema):
    """Variables that several workspaces of a tenant share."""

    description: str = Field("", max_length=1000)
    """A note for people."""
    variables: list[SharedVariable] = []
    """The set's variables. Keys must be unique, HCL must be well formed, and a sensitive variable needs a value or
    `awaitsValue`. `dependencyRef` is not allowed."""
    all_workspaces: bool = False
    """Apply the set to every workspace of the tenant. The sets that a workspace attaches override it."""
    workspaces: str | None = Field(None, min_length=1, max_length=320)
    """Limit the set to the workspaces that this glob selects, by name or by `<namespace>:<name>`. No other can attach
    it, get it by `allWorkspaces`, or read its Secrets. Only an admin can make, change or delete such a set."""
    enforced: bool = False
    """Make the set override every other value wherever it applies. Only an admin can enforce a set, or change or detach
    an enforced one."""

    @property
    def needs_admin(self) -> bool:
        return self.enforced or self.workspaces is not None

    @model_validator(mode="after")
    def check_enforceable(self) -> Self:
        for item in self.variables if self.enforced else []:
            if item.environment_variable and item.key.startswith("TF_VAR_"):
                raise ValueError(
                    f"cannot enforce {item.key}, which ranks below every input: give {item.key[7:]} instead"
                )
        return self
