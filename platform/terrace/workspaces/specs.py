import re
from pathlib import PurePosixPath
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator, model_validator

from terrace.core.names import SECRET_KEY, NamespaceName, ObjectName, SecretKey
from terrace.core.schema import STORED, Schema
from terrace.variables.specs import Variable

SCP_ADDRESS = re.compile(r"[\w.][-\w.]*@(?P<host>\w[-\w.]*):(?!/{2})\S+")
GIT_REF = re.compile(r"(?![-+/])(?!.*\.\.)[^\x00-\x20\x7f~^:?*\[\\]+")


class GitSource(Schema):
    url: str = Field(max_length=2000)
    """An `https`, `http`, `ssh` or `git` address, or `user@host:path`. `terrace up` also takes `file://`."""
    ref: str = Field("", max_length=255)
    """A branch, tag or commit. Default: the repository's default branch."""
    path: str = Field("", max_length=1000)
    """The folder of the root module. Default: the repository's root."""

    @field_validator("url")
    @classmethod
    def check_url(cls, url: str) -> str:
        if SCP_ADDRESS.fullmatch(url):
            return url
        parts = urlsplit(url)
        remote = parts.scheme in ("https", "http", "ssh", "git") and parts.hostname
        if not (remote or url.startswith("file:///")) or not url.isprintable() or url != url.strip():
            raise ValueError("must be an https://, http://, ssh://, git:// or user@host:path address")
        if parts.password or (parts.username and parts.scheme != "ssh"):
            raise ValueError("must not hold credentials, because every member of the tenant can read it")
        return url

    @field_validator("ref")
    @classmethod
    def check_ref(cls, ref: str) -> str:
        if ref and not GIT_REF.fullmatch(ref):
            raise ValueError("is not a valid name for a branch, tag or commit")
        return ref

    @field_validator("path")
    @classmethod
    def check_path(cls, path: str) -> str:
        if path.startswith("/") or ".." in PurePosixPath(path).parts:
            raise ValueError("must be relative to the repository's root, without '..'")
        return path

    @property
    def host(self) -> str:
        scp = SCP_ADDRESS.fullmatch(self.url)
        return scp["host"] if scp else urlsplit(self.url).hostname or ""


class OutputMapping(Schema):
    key: SecretKey | None = None
    """The key in the Secret. Default: `moduleOutputName`."""
    module_output_name: str | None = Field(None, min_length=1, max_length=255)
    """The output that fills it. Default: `key`."""

    @model_validator(mode="after")
    def check_names(self) -> Self:
        if not self.secret_key:
            raise ValueError("needs key or moduleOutputName")
        if not SECRET_KEY.holds(self.secret_key):
            raise ValueError("needs a key, because this moduleOutputName is no valid key for a Secret")
        return self

    @property
    def secret_key(self) -> str:
        return self.key or self.module_output_name or ""

    @property
    def output_name(self) -> str:
        return self.module_output_name or self.secret_key


class RunnerSettings(Schema):
    hold_seconds: int = Field(300, ge=0, le=86_400)
    """How long the runner waits for a decision after the plan. A later approval starts a second runner."""
    timeout_seconds: int | None = Field(None, ge=1, le=604_800)
    """The longest that planning or applying may take, within the operator's limit. Default: that limit."""


class WorkspaceSpec(Schema):
    """A root module with its variables, its state, and the place that its outputs go to."""

    inline: str | None = None
    """The root module, as HCL text."""
    git: GitSource | None = None
    """The root module, in a git repository."""
    variables: list[Variable] = []
    """Input and environment variables. When a key is repeated, the later one wins."""
    outputs: list[OutputMapping] = []
    """The outputs to deliver. With none, the Secret exists and is empty."""
    all_outputs: bool = False
    """Deliver every output under its own name, beside those in `outputs`."""
    output_name: ObjectName | None = None
    """The name of the output Secret. Default: `<name>-outputs`."""
    output_namespace: NamespaceName | None = None
    """Its namespace, which must be granted to the tenant. Default: the tenant's default output namespace."""
    auto_plan: bool = True
    """Queue a run whenever the source or a variable changes."""
    runner: RunnerSettings = RunnerSettings()
    """How the runner behaves."""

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
        if (self.inline is None) == (self.git is None):
            raise ValueError("needs exactly one source: inline or git")
        return self
