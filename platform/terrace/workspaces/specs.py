from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from terrace.core.names import NamespaceName, ObjectName, QualifiedName, Rule
from terrace.core.schema import STORED
from terrace.tenants.approval import ApprovalChange
from terrace.variables.references import EnvFromSource
from terrace.variables.specs import Upstream, Variable
from terrace.workspaces.drift_spec import DriftSpec
from terrace.workspaces.execution import Execution
from terrace.workspaces.identity_spec import Identity
from terrace.workspaces.sources import (
    BackendSetting,
    FilePath,
    GitSource,
    ModuleSource,
    PlacedFile,
    SshKey,
    VariableFile,
)
from terrace.workspaces.targets import OutputMapping, OutputShare, OutputTarget
from terrace_protocol.tasks import matches

ENGINE_VERSION = Rule(
    r"[1-9][0-9]*\.[0-9]+(\.[0-9]+(-[a-z0-9.]+)?)?", 40, "characters of a version from 1.0 on, such as 1.5.7 or 1.5"
)
EngineVersion = Annotated[str, ENGINE_VERSION]
EngineWorkspace = Annotated[str, Rule("[A-Za-z0-9_][-A-Za-z0-9_.]*", 200, "ASCII letters, digits, '-', '_' and '.'")]
LABEL_KEY = Rule("[-A-Za-z0-9_./]+", 253, "ASCII letters, digits and '-_./'")
LabelKey = Annotated[str, LABEL_KEY]
LabelValue = Annotated[str, Field(max_length=253)]


class WorkspaceSpec(Execution):
    """A root module with its variables, its state, and the place that its outputs go to."""

    description: str = Field("", max_length=1000)
    """What the workspace is for. The list of workspaces shows and searches it. A change starts no run."""
    labels: dict[LabelKey, LabelValue] = Field({}, max_length=100)
    """Your own keys and values. The list of workspaces filters and groups by them, policies can read them, and the
    stock CLI takes them as tags. A change starts no run."""
    inline: str | None = None
    """The root module, as HCL text."""
    git: GitSource | None = None
    """The root module, in a git repository."""
    module: ModuleSource | None = None
    """A module to call. Terrace writes a root module that calls it as `module "operator"`."""
    upload: bool = False
    """Use the code that `terrace apply` last uploaded as the root module."""
    git_ssh_key: SshKey | None = Field(None, alias="gitSSHKey")
    """A private key for git over SSH. The runner offers it to every host."""
    files: list[PlacedFile] = Field([], max_length=200)
    """Files to add to the code before `init`."""
    terraform_version: EngineVersion | None = None
    """Run this version of Terraform. `1.5` means its latest patch."""
    tofu_version: EngineVersion | None = None
    """Run this version of OpenTofu. If you set neither version, a version file in the repository decides. Without one,
    the OpenTofu that ships with Terrace runs."""
    workspace: EngineWorkspace = "default"
    """The value of `terraform.workspace`. While this is unset, code whose `cloud` block or `remote` backend names this
    Terrace gets the workspace's name."""
    backend: str = ""
    """HCL to put inside the `terraform` block. A backend that you declare here replaces the one in the code."""
    backend_config: list[BackendSetting] = Field([], max_length=100)
    """Arguments that complete a partial backend, like `-backend-config`."""
    providers_config: str = ""
    """Top-level HCL to add to the root module."""
    variable_sets: list[QualifiedName] = Field([], max_length=100)
    """The variable sets to attach. A later one wins. Terrace looks for a name in the workspace's namespace, then in the
    tenant's home namespace. You can also write `<namespace>:<name>`."""
    tfvars_paths: list[FilePath] = Field([], max_length=100)
    """Variable files, by their path from the repository's root, not from the root module's folder. A later one wins.
    A name that ends in `.json` means JSON."""
    variables_from: list[EnvFromSource] = Field([], max_length=100)
    """A list of `secretRef` or `configMapRef` entries. Each key of those objects becomes a variable."""
    variable_files: list[VariableFile] = Field([], max_length=100)
    """Variable files from volumes or from the pod, read in order of `key`. They override `variables`."""
    variables: list[Variable] = []
    """Input and environment variables. When a key is repeated, the later one wins."""
    identity: Identity = Identity()
    """Sign in to clouds and Vault with short-lived tokens, so that no key is stored. Plans and applies get different
    ones."""
    depends_on: list[Upstream] = Field([], max_length=100)
    """Workspaces that must have applied their current code and variables before this one runs. Cycles are refused."""
    outputs: list[OutputMapping] = []
    """The outputs to write to the output Secret. If you list none, the Secret is empty."""
    all_outputs: bool = False
    """Also write every output to the Secret under its own name."""
    output_name: ObjectName | None = None
    """The name of the output Secret. Default: `<name>-outputs`."""
    output_namespace: NamespaceName | None = None
    """The namespace of the output Secret, which the tenant must list. Default: the tenant's
    `defaultOutputNamespace`."""
    output_format: Literal["plain", "json"] = "plain"
    """`plain` writes a string as it is, and `json` keeps its quotes. While this is unset, a Secret taken over from
    kuptan's operator stays `json`."""
    restart_consumers: bool = False
    """Restart the Deployments, StatefulSets and DaemonSets that use the output Secret whenever its data changes. Each
    of `outputTargets` has a setting of its own."""
    output_targets: list[OutputTarget] = Field([], max_length=100)
    """More Secrets and ConfigMaps to write outputs to."""
    share_outputs: list[OutputShare] = Field([], max_length=20)
    """Lets other tenants read outputs, with `dependencyRef` or `terraform_remote_state`. Only an admin can change
    it."""
    approval: ApprovalChange = ApprovalChange()
    """Makes the tenant's approval rule stricter for this workspace. Only an admin can relax it again."""
    auto_plan: bool = True
    """Queue a run whenever the code, the variables or another input changes."""
    drift: DriftSpec = DriftSpec()
    """Check on a schedule whether the real resources still match the last applied code and inputs."""
    destroy: bool = False
    """Keep the resources destroyed: every run is a destroy run."""
    retry_limit: int = Field(0, ge=0, le=1000)
    """How often to retry a failed run, each time with a new plan. The pause starts at 5 seconds and doubles, up to 10
    minutes."""
    suspend: bool = False
    """Start no new runs. A run that has started continues, and outputs are still delivered."""
    deletion_policy: Literal["retain", "destroy"] = "retain"
    """What deleting the workspace does. `retain` keeps its resources, state and Secrets. `destroy` runs a destroy
    first."""

    @property
    def consumer_tenants(self) -> set[str]:
        return {tenant for share in self.share_outputs for tenant in share.tenants}

    @property
    def has_setup_script(self) -> bool:
        return any(task.script and matches(task.names, ["setup"], deleting=False) for task in self.tasks)

    @field_validator("workspace", mode="before")
    @classmethod
    def default_workspace(cls, name: object) -> object:
        return "default" if name == "" else name

    @field_validator("inline")
    @classmethod
    def check_inline(cls, inline: str | None) -> str | None:
        if inline is not None and not inline.strip():
            raise ValueError("is empty; to remove every resource, queue a destroy run")
        return inline

    @field_validator("outputs")
    @classmethod
    def check_outputs(cls, outputs: list[OutputMapping]) -> list[OutputMapping]:
        seen = set()
        for output in outputs:
            if output.secret_key in seen:
                raise ValueError(f"has the key {output.secret_key} twice")
            seen.add(output.secret_key)
        return outputs

    @model_validator(mode="after")
    def check_source(self, info: ValidationInfo) -> Self:
        if info.context is STORED:
            return self
        if [self.inline, self.git, self.module, self.upload or None].count(None) != 3:
            raise ValueError("needs exactly one source: inline, git, module or upload")
        if self.upload and self.has_setup_script:
            raise ValueError("takes upload or a setup script, not both, since that script replaces the source")
        if self.terraform_version and self.tofu_version:
            raise ValueError("takes terraformVersion or tofuVersion, not both")
        return self
