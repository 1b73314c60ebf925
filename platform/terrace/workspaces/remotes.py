"""The addresses of git repositories, and the refs in them."""

from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from terrace.core.errors import Invalid
from terrace.workspaces.sources import SCP_ADDRESS, GitSource
from terrace_hcl.git_sources import FULL_ID, GitModule, names_of

PORTS = {"https": 443, "http": 80, "ssh": 22, "git": 9418, "file": 0}
# These serve SSH on port 443.
ALIASES = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}


@dataclass(frozen=True)
class Address:
    scheme: str
    user: str
    host: str
    port: int | None
    # Relative only in the form user@host:path.
    path: str

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises ValueError."""
        if scp := SCP_ADDRESS.fullmatch(url):
            return cls("ssh", url.partition("@")[0], scp["host"].lower(), None, url.partition(":")[2])
        parts = urlsplit(url)
        if parts.scheme not in PORTS:
            raise ValueError("It is no git address.")
        return cls(parts.scheme, parts.username or "", parts.hostname or "", parts.port, unquote(parts.path) or "/")

    @property
    def repository(self) -> str:
        """The same for each protocol and spelling."""
        return f"{ALIASES.get(self.host, self.host)}/{self.path.lower().strip('/').removesuffix('.git')}"

    @property
    def netloc(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def project(self) -> str:
        return self.path.strip("/").removesuffix(".git")


@dataclass(frozen=True)
class Remote:
    url: str
    ref: str

    @classmethod
    def of(cls, source: dict[str, Any]) -> Self | None:
        """From a spec, or from a run's inputs. None unless it is a git source that a push can move."""
        given = _repository_in(source)
        try:
            git = GitSource.parse({"url": given.get("url"), "ref": given.get("ref", "")})
            address = Address.parse(git.url)
        except (Invalid, ValueError):
            return None
        if FULL_ID.fullmatch(git.ref) or not address.path.isprintable():
            return None
        return cls(git.url, git.ref)


def project_by_host(source: dict[str, Any]) -> dict[str, str]:
    """The repository that a source names, if any, also at a fixed commit."""
    try:
        address = Address.parse(_repository_in(source).get("url", ""))
    except ValueError:
        return {}
    return {ALIASES.get(address.host, address.host): address.project}


def _repository_in(source: dict[str, Any]) -> dict[str, Any]:
    module = GitModule.parse((source.get("module") or {}).get("source", ""))
    return {"url": module.url, "ref": module.ref} if module else source.get("git") or {}


def stands_for(ref: str, full_name: str, *, is_default: bool) -> bool:
    return is_default if ref in ("", "HEAD") else full_name in names_of(ref)
