"""A tenant's credentials for git hosts and registries. Runners get the current ones, so a change queues no run."""

from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Any, Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_ssh_private_key
from django.db import transaction
from django.dispatch import Signal
from pydantic import Field, field_validator, model_validator

from terrace.accounts.models import User
from terrace.audit.changes import changes_between
from terrace.audit.models import Change, Withheld
from terrace.core.errors import Conflict, Invalid
from terrace.core.names import Rule
from terrace.core.schema import Schema
from terrace.tenants.models import Credential, Role, Tenant

Host = Annotated[
    str,
    Rule("[a-z0-9]([-a-z0-9.]*[a-z0-9])?(:[0-9]{1,5})?", 260, "characters of a lowercase host or host:port"),
]
BasePath = Annotated[str, Rule("(/[-_a-zA-Z0-9][-_.a-zA-Z0-9]*)*", 200, "characters of a path such as /gitlab")]
AppId = Annotated[str, Rule("[.a-zA-Z0-9]+", 100, "letters and digits")]
KINDS = ("token", "sshKey", "registryToken", "githubApp")
# The kinds that can have a `reportToken`. Alone, it is a kind of its own.
WITH_REPORT_TOKEN = ("token", "sshKey", "reportToken")
ONE_KIND = f"exactly one of {', '.join(KINDS)}, or a reportToken, which can also go with a token or an sshKey"
# The names of the write-only fields, at any depth.
SECRETS = ("token", "sshKey", "registryToken", "reportToken", "privateKey")
# Sent inside the transaction, with the `tenant`.
credential_saved = Signal()


class GitHubApp(Schema):
    app_id: int | AppId
    """The App's ID, or its client ID."""
    private_key: str | None = Field(None, max_length=20_000)
    """A private key of the App, in PEM form. No run receives it."""

    @field_validator("private_key")
    @classmethod
    def check_key(cls, key: str | None) -> str | None:
        if key is None:
            return None
        key = key.strip().replace("\r\n", "\n") + "\n"
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            if isinstance(load_pem_private_key(key.encode(), None), RSAPrivateKey):
                return key
        raise ValueError("must be the RSA key that GitHub made for the App, in PEM form")


class CredentialSpec(Schema):
    """Its secrets are write-only. An update keeps those that it leaves out, unless it changes `host`."""

    host: Host
    """The only host that receives the credential, such as `github.com` or `git.example.com:8443`."""
    username: str = Field("git", min_length=1, max_length=200)
    """The user name to send with `token`."""
    token: str | None = Field(None, max_length=10_000)
    """A token or password for git over HTTPS. Every run receives it, so it should only be able to read."""
    report_token: str | None = Field(None, max_length=10_000)
    """A token that reads pull requests, and writes their statuses and comments. No run receives it."""
    github_app: GitHubApp | None = None
    """A GitHub App, instead of `token` and `reportToken`. Runs receive read-only tokens that last an hour."""
    base_path: BasePath = ""
    """Where the git service is, if not at the host's root, such as `/gitlab`. Only pull requests need it."""
    ssh_key: str | None = Field(None, max_length=20_000)
    """A private key without a passphrase, for git over SSH."""
    known_hosts: str = Field("", max_length=50_000)
    """The host's public keys, as lines of a `known_hosts` file. Default: the installation's `knownHosts`."""
    registry_token: str | None = Field(None, max_length=10_000)
    """A token for a private registry of modules or providers."""

    @field_validator("token", "registry_token", "report_token")
    @classmethod
    def check_token(cls, token: str | None) -> str | None:
        if token is not None and not (token.strip() and token.strip().isprintable()):
            raise ValueError("must be one line of text")
        return token and token.strip()

    @field_validator("ssh_key")
    @classmethod
    def check_key(cls, key: str | None) -> str | None:
        if key is None:
            return None
        key = key.strip().replace("\r\n", "\n") + "\n"
        for load in (load_ssh_private_key, load_pem_private_key):
            with suppress(ValueError, TypeError, UnsupportedAlgorithm):
                load(key.encode(), None)
                return key
        raise ValueError("must be a private key, in OpenSSH or PEM form, without a passphrase")

    @model_validator(mode="after")
    def check_one(self) -> Self:
        if (given := self.as_given().keys() & {*KINDS, "reportToken"}) and not kind_of(given):
            raise ValueError(f"takes {ONE_KIND}")
        return self

    @property
    def site(self) -> str:
        return f"https://{self.host}{self.base_path}"


def kind_of(fields: Collection[str]) -> str:
    """Of a spec with these fields. Empty if they have no secret, or secrets that do not go together."""
    kinds = [kind for kind in KINDS if kind in fields]
    if "reportToken" in fields:
        kinds = kinds or ["reportToken"]
        return kinds[0] if len(kinds) == 1 and kinds[0] in WITH_REPORT_TOKEN else ""
    return kinds[0] if len(kinds) == 1 else ""


def with_secrets(credential: Credential) -> CredentialSpec:
    secrets: dict[str, Any] = {credential.kind: credential.secret, "reportToken": credential.report_token}
    if credential.kind == "githubApp":
        secrets["githubApp"] = credential.document["githubApp"] | {"privateKey": credential.secret}
    return CredentialSpec.stored(credential.document | secrets)


@transaction.atomic
def save_credential(tenant: Tenant, name: str, spec: CredentialSpec, *, new: bool, acting_user: User) -> Credential:
    tenant.require(acting_user, Role.ADMIN, "manage credentials")
    tenant = Tenant.objects.lock(tenant.pk)
    credential = tenant.credentials.filter(name=name).first()
    if credential and new:
        raise Conflict(f"The credential {name} already exists.", {"name": "is taken"})
    old = _secrets_of(credential) if credential else {}
    document, given = _split(spec)
    keeps_secrets = credential is not None and credential.document["host"] == spec.host
    secrets = _completed(given, old if keeps_secrets else {}, names_app=spec.github_app is not None)
    credential = credential or Credential(tenant=tenant, name=name)
    changes = credential.pass_to(acting_user)
    if not new:
        changes += _audited(CredentialSpec.stored(credential.document), spec)
        # A person's attempt is always recorded, or the log would tell them whether they had guessed the secret.
        touched = {field for field in given if not (credential.from_manifest and old.get(field) == given[field])}
        touched |= (old.keys() - secrets.keys()) & {"reportToken"}
        changes += map(Change.without_values, sorted(touched))
    credential.kind, credential.report_token = kind_of(secrets), secrets.get("reportToken")
    credential.document, credential.secret = (
        document,
        "" if credential.kind == "reportToken" else secrets[credential.kind],
    )
    _check_among_others(credential, list(tenant.credentials.exclude(name=name)))
    credential.save()
    tenant.audit(
        acting_user, "credential.create" if new else "credential.update", name, changes=changes, host=spec.host
    )
    credential_saved.send(Credential, tenant=tenant)
    return credential


def _split(spec: CredentialSpec) -> tuple[dict[str, Any], dict[str, str]]:
    """The document to store, and the secrets by their kind."""
    document = spec.as_given()
    secrets = {field: document.pop(field) for field in SECRETS if field in document}
    if key := document.get("githubApp", {}).pop("privateKey", None):
        secrets["githubApp"] = key
    return document, secrets


def _secrets_of(credential: Credential) -> dict[str, str]:
    secrets = {credential.kind: credential.secret, "reportToken": credential.report_token}
    return {field: secret for field, secret in secrets.items() if secret}


def _completed(given: dict[str, str], old: dict[str, str], *, names_app: bool) -> dict[str, str]:
    """With each old secret that can stay beside the given ones."""
    secrets = dict(given)
    for field, secret in old.items():
        if field not in secrets and kind_of([*secrets, field]):
            secrets[field] = secret
        elif field == "registryToken" and given.keys() == {"reportToken"}:
            raise Invalid(
                {"spec.reportToken": "cannot go with this credential's registryToken; add another credential"}
            )
    if names_app != ("githubApp" in secrets):
        raise Invalid({"spec.githubApp": "needs a privateKey" if names_app else "can only give way to another secret"})
    if not secrets:
        raise Invalid({"spec": f"needs one of {', '.join(KINDS)} and reportToken, since it is new or for another host"})
    return secrets


def _check_among_others(credential: Credential, others: list[Credential]) -> None:
    host = credential.document["host"]
    for other in (other for other in others if other.document["host"] == host):
        kinds = {credential.kind, other.kind}
        if credential.reports and other.reports:
            raise Conflict(f"The credential {other.name} already reports to {host}.")
        if kinds in ({"token"}, {"registryToken"}, {"token", "githubApp"}):
            raise Conflict(f"The credential {other.name} is already the {other.kind} for {host}.")
    everyone = [credential, *others]
    # Some hosts take the token as the user name.
    for_runs = {value for item in everyone for value in (item.secret, item.document.get("username"))}
    if any(item.report_token and item.report_token in for_runs for item in everyone):
        field = "reportToken" if credential.report_token and credential.report_token in for_runs else credential.kind
        raise Invalid({f"spec.{field}": "would give runs the token that reports; make a separate, read-only token"})


@transaction.atomic
def delete_credential(credential: Credential, *, acting_user: User) -> None:
    credential.tenant.require(acting_user, Role.ADMIN, "manage credentials")
    credential.require_owner(acting_user)
    credential.delete()
    credential.tenant.audit(acting_user, "credential.delete", credential.name)


def _audited(old: CredentialSpec, new: CredentialSpec) -> list[Change]:
    """Some hosts take the token as the user name, so the log keeps neither that nor the lengthy host keys."""
    unrecorded = {"username": old.username != new.username, "knownHosts": old.known_hosts != new.known_hosts}
    old_app, new_app = (spec.github_app.app_id if spec.github_app else None for spec in (old, new))
    return [
        *changes_between(old.host, new.host, "host"),
        *changes_between(old.base_path, new.base_path, "basePath"),
        *changes_between(old_app, new_app, "githubApp.appId"),
        *(Change.without_values(field, Withheld.UNRECORDED) for field, differs in unrecorded.items() if differs),
    ]
