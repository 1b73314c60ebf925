"""Who gets which of a tenant's credentials. A report token and an App's key never leave the server."""

from dataclasses import dataclass, field
from typing import Any

from terrace.core.errors import Refusal
from terrace.tenants.credentials import CredentialSpec
from terrace.tenants.github_app import TO_READ, TO_REPORT, USERNAME, App
from terrace.tenants.models import Credential, Tenant

FOR_RUNNERS = ("token", "sshKey", "registryToken")


@dataclass(frozen=True)
class Reporter:
    """What the server calls a git host's API with."""

    host: str
    site: str
    secret: str | App = field(repr=False)

    def token(self, project: str) -> str:
        return self.secret.kept_token(project, TO_REPORT) if isinstance(self.secret, App) else self.secret


def reporters_of(tenant: Tenant) -> list[Reporter]:
    return [
        Reporter(item.document["host"], CredentialSpec.stored(item.document).site, item.report_token or _app(item))
        for item in tenant.credentials.order_by("name")
        if item.reports
    ]


def token_for(tenant: Tenant, host: str, project: str = "") -> tuple[str, str] | None:
    """The username and token with which the server reads over HTTPS from a `host` or `host:port`."""
    found = tenant.credentials.filter(kind__in=["token", "githubApp"], document__host=host).first()
    if found and found.kind == "githubApp":
        return USERNAME, _app(found).kept_token(project, TO_READ)
    return (CredentialSpec.stored(found.document).username, found.secret) if found else None


def for_runner(tenant: Tenant) -> list[dict[str, Any]]:
    """The stored ones. `minted_for_runner` has the others."""
    stored = tenant.credentials.filter(kind__in=FOR_RUNNERS).defer("report_token").order_by("name")
    return [_entry(item) | {item.kind: item.secret} for item in stored]


def minted_for_runner(tenant: Tenant, projects: dict[str, str]) -> list[dict[str, Any]]:
    """A new read-only token of each App. `projects` has the run's repository, by the name of its host.

    Many runs need no such token, so a failure only leaves a `problem` for the run's log.
    """
    entries = []
    for item in tenant.credentials.filter(kind="githubApp").order_by("name"):
        project = projects.get(item.document["host"].partition(":")[0], "")
        try:
            entries.append(_entry(item) | {"username": USERNAME, "token": _app(item).new_token(project, TO_READ)})
        except Refusal as refusal:
            entries.append(_entry(item) | {"problem": refusal.detail})
    return entries


def _entry(credential: Credential) -> dict[str, Any]:
    spec = CredentialSpec.stored(credential.document)
    return {"host": spec.host, "username": spec.username, "knownHosts": spec.known_hosts, **dict.fromkeys(FOR_RUNNERS)}


def _app(credential: Credential) -> App:
    site = CredentialSpec.stored(credential.document).site
    return App(site, str(credential.document["githubApp"]["appId"]), credential.secret)
