"""The parts of a workspace's spec that say where its code and files come from."""

import ipaddress
import re
from pathlib import PurePosixPath
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from terrace.core.names import SecretKey, VariableKey
from terrace.core.schema import Schema
from terrace.variables.references import EnvVarSource, KeySource, VolumeSource
from terrace.variables.specs import PodPath

SCP_ADDRESS = re.compile(r"[\w.][-\w.]*@(?P<host>\w[-\w.]*):(?!/{2})\S+")
EMBEDDED_SECRET = re.compile(r"://[^/?:]*:[^/?]*@|[?&](sshkey|aws_access_key_secret|\w*token)=", re.IGNORECASE)
WEB_USER = re.compile(r"(?:https?|git)://(?P<user>[^/?]*)@[^/?]*(?P<path>[^?]*)", re.IGNORECASE)
TOKEN_SIGN = re.compile(r"gh[pousr]_|github_pat_|gl(pat|dt)-|(?!x-).*(token|secret|password)", re.IGNORECASE)
# A part of a person's or an organisation's name, such as `acme`, `AcmeCorp`, `ACME`, `dev42` or `k8s`.
NAME_PART = re.compile(r"(?=.{,19}\Z)([A-Za-z][a-z]*([A-Z][a-z]{2,})*|[A-Z]{,8})[0-9]{,8}|[A-Za-z0-9]{,3}")
NO_CREDENTIALS = (
    "must not hold credentials, or a user that could be a token, since every member can read it; "
    "leave them out, and store the secret in the tenant's credentials"
)
GIT_REF = re.compile(r"(?![-+/])(?!.*\.\.)[^\x00-\x20\x7f~^:?*\[\\]+")


def _inside(path: str) -> str:
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path} must be relative to the source's root, without '..'")
    return path


def holds_credentials(address: str) -> bool:
    return bool(EMBEDDED_SECRET.search(address)) or _has_token_as_user(address)


def _has_token_as_user(address: str) -> bool:
    """Hosts take a token in the user's place, so a user must read as a name, or be one that the path shows anyway."""
    for found in WEB_USER.finditer(address):
        user = unquote(found["user"])
        reads_as_name = len(user) <= 64 and all(map(NAME_PART.fullmatch, re.split("[-._@+]", user)))
        is_in_path = user.lower() in unquote(found["path"]).lower().split("/")
        if not is_in_path and (TOKEN_SIGN.match(user) or not reads_as_name):
            return True
    return False


def _plain_glob(glob: str) -> str:
    if glob.startswith("!") or re.search(r"\{.*,.*\}", glob):
        raise ValueError("takes *, **, ? and […], but neither ! nor {a,b}; list each glob that counts")
    return glob


RelativePath = Annotated[str, Field(max_length=1000), AfterValidator(_inside)]
FilePath = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_inside)]


class GitSource(Schema):
    url: str = Field(max_length=2000)
    """An `https`, `http`, `ssh` or `git` address, or `user@host:path`. `terrace up` also takes `file://`."""
    ref: str = Field("", max_length=255)
    """A branch, tag or commit. A branch wins over a tag of the same name. Default: the repository's default branch."""
    path: RelativePath = ""
    """The folder of the root module. Default: the repository's root."""
    pull_requests: bool = False
    """Plan each pull request into `ref`, and report the result on it. It needs a credential that reports."""
    comment_details: bool = False
    """Put masked values, errors and policies' messages in the pull request's comment, where everyone who can read the
    repository sees them. It has no effect unless the repository is private."""
    trigger_paths: list[Annotated[FilePath, AfterValidator(_plain_glob)]] = Field([], max_length=100)
    """Globs from the repository's root, such as `config/**/*.yaml`. A change to a matching file starts a run, in
    addition to the files that Terrace detects itself."""

    @field_validator("url")
    @classmethod
    def check_url(cls, url: str) -> str:
        if SCP_ADDRESS.fullmatch(url):
            return url
        parts = urlsplit(url)
        remote = parts.scheme in ("https", "http", "ssh", "git") and parts.hostname
        if not (remote or url.startswith("file:///")) or not url.isprintable() or url != url.strip():
            raise ValueError("must be an https://, http://, ssh://, git:// or user@host:path address")
        if parts.password or _has_token_as_user(url):
            raise ValueError(NO_CREDENTIALS)
        return url

    @field_validator("ref")
    @classmethod
    def check_ref(cls, ref: str) -> str:
        if ref and not GIT_REF.fullmatch(ref):
            raise ValueError("is not a valid name for a branch, tag or commit")
        return ref

    @property
    def is_local(self) -> bool:
        scp = SCP_ADDRESS.fullmatch(self.url)
        host = scp["host"] if scp else urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host in ("", "localhost")


class ModuleSource(Schema):
    source: str = Field(min_length=1, max_length=2000)
    """Any module source: a registry address, a git address or an archive."""
    version: str = Field("", max_length=200)
    """A version constraint, for a module from a registry."""

    @field_validator("source")
    @classmethod
    def check_source(cls, source: str) -> str:
        if holds_credentials(source):
            raise ValueError(NO_CREDENTIALS)
        return source


class SshKey(Schema):
    value_from: VolumeSource
    """A volume with `id_rsa` or another private key, and optionally `known_hosts`."""


class BackendSetting(Schema):
    key: VariableKey
    """An argument of the backend."""
    value: str | None = None
    """A literal string, which every member of the tenant can read."""
    value_from: EnvVarSource | None = None
    """Read the value from a reference, as in a pod's `env`."""

    @model_validator(mode="after")
    def check_one(self) -> Self:
        if (self.value and self.value_from) or (self.value is None and not self.value_from):
            raise ValueError("needs either value or valueFrom")
        return self


class PlacedFile(Schema):
    path: FilePath
    """The file's path from the root of the source. It replaces an existing file."""
    content: str | None = None
    """The text of the file. Give exactly one of `content`, `valueFrom` and `url`."""
    value_from: KeySource | None = None
    """A `secretKeyRef` or `configMapKeyRef` that holds the file."""
    url: str | None = Field(None, max_length=2000, pattern=r"^https?://[^\s/@]+(/\S*)?$")
    """A URL, without credentials, to download the file from."""
    sha256: str | None = Field(None, pattern="^[0-9a-fA-F]{64}$")
    """The run stops if the file has another checksum."""

    @model_validator(mode="after")
    def check_one(self) -> Self:
        if [self.content, self.value_from, self.url].count(None) != 2:
            raise ValueError("needs exactly one of content, valueFrom and url")
        return self


class VariableFile(Schema):
    key: SecretKey | None = None
    """A name for this entry, which decides its order."""
    value_from: VolumeSource | None = None
    """A volume. Its files that end in `.tfvars`, `.tf` or `.json` are read, in order of name."""
    path: PodPath | None = None
    """A file in the pod, such as one that a Vault agent wrote. Use it instead of `valueFrom`."""

    @model_validator(mode="after")
    def check_one(self) -> Self:
        if (self.value_from is None) == (self.path is None) or not (self.key or self.path):
            raise ValueError("needs either key and valueFrom, or path")
        return self
