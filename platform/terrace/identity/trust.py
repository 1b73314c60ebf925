"""What a person pastes into each cloud, so that it trusts one workspace's tokens."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.conf import settings

from terrace.identity.tokens import AZURE_AUDIENCE, VAULT_AUDIENCE, subject
from terrace.workspaces.identity_spec import AwsIdentity, AzureIdentity, GcpIdentity, VaultIdentity
from terrace.workspaces.models import Workspace

Roles = dict[str, list[str]]


@dataclass(frozen=True)
class Snippet:
    caption: str
    text: str


@dataclass(frozen=True)
class Trust:
    key: str
    title: str
    snippets: list[Snippet]
    # The field that would give plans a role of their own, if they have none.
    missing_field: str


def trusts_of(workspace: Workspace) -> Iterator[Trust]:
    identity = workspace.spec.identity
    if aws := identity.aws:
        roles = _roles(aws.plan_role_arn, aws.role_arn)
        yield _trust("aws", "AWS", _aws(workspace, aws, roles), roles, "planRoleArn")
    if gcp := identity.gcp:
        roles = _roles(gcp.plan_service_account, gcp.service_account)
        yield _trust("gcp", "Google Cloud", _gcp(workspace, gcp, roles), roles, "planServiceAccount")
    if azure := identity.azure:
        roles = _roles(azure.plan_client_id, azure.client_id)
        yield _trust("azure", "Azure", _azure(workspace, azure, roles), roles, "planClientId")
    if vault := identity.vault:
        roles = _roles(vault.plan_role, vault.role)
        yield _trust("vault", "Vault", _vault(workspace, vault, roles), roles, "planRole")


def suits_clouds(issuer: str) -> bool:
    parts = urlsplit(issuer)
    return parts.scheme == "https" and parts.port is None


def _roles(plan: str | None, apply: str) -> Roles:
    """Each with the phases that use it."""
    return {plan: ["plan"], apply: ["apply"]} if plan and plan != apply else {apply: ["plan", "apply"]}


def _trust(key: str, title: str, snippets: Iterator[Snippet], roles: Roles, plan_field: str) -> Trust:
    return Trust(key, title, list(snippets), plan_field if len(roles) == 1 else "")


def _aws(workspace: Workspace, aws: AwsIdentity, roles: Roles) -> Iterator[Snippet]:
    issuer = settings.IDENTITY_ISSUER
    provider = issuer.partition("://")[2]
    yield Snippet(
        "Once in each account, add Terrace as an identity provider",
        _command("aws iam create-open-id-connect-provider", f"--url={issuer}", f"--client-id-list={aws.audience}"),
    )
    for arn, phases in roles.items():
        account, _, name = arn.partition(":role/")
        claims = {f"{provider}:aud": aws.audience, f"{provider}:sub": [subject(workspace, phase) for phase in phases]}
        statement = {
            "Effect": "Allow",
            "Principal": {"Federated": f"{account}:oidc-provider/{provider}"},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringEquals": claims},
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]}, indent=2)
        yield Snippet(f"The trust policy of the role {name}, {_purpose(phases)}", policy)


def _gcp(workspace: Workspace, gcp: GcpIdentity, roles: Roles) -> Iterator[Snippet]:
    _, project, _, _, _, pool, _, name = gcp.provider.split("/")
    # `gcloud iam` refuses a project's number.
    lookup = f"project_id=$(gcloud projects describe {project} --format='value(projectId)')"
    pools, place = "gcloud iam workload-identity-pools", '--project="$project_id" --location=global'
    provider = _command(
        f"{pools} providers create-oidc {name} {place}",
        f"--workload-identity-pool={pool}",
        f"--issuer-uri={settings.IDENTITY_ISSUER}",
        # Not `sub`, which long names take past Google's limit of 127 bytes.
        '--attribute-mapping=google.subject=assertion.workspace_id+":"+assertion.phase',
    )
    yield Snippet("Once, create the pool and its provider", f"{lookup}\n{pools} create {pool} {place}\n{provider}")
    principal = f"principal://iam.googleapis.com/{gcp.provider.rpartition('/providers/')[0]}/subject/{workspace.id}"
    for account, phases in roles.items():
        binding = f"gcloud iam service-accounts add-iam-policy-binding {account}"
        commands = (
            _command(binding, "--role=roles/iam.workloadIdentityUser", f"--member={principal}:{phase}")
            for phase in phases
        )
        yield Snippet(f"Open the service account {account.partition('@')[0]} {_purpose(phases)}", "\n".join(commands))


def _azure(workspace: Workspace, azure: AzureIdentity, roles: Roles) -> Iterator[Snippet]:
    for client, phases in roles.items():
        commands = []
        for phase in phases:
            credential = {
                "name": f"terrace-{workspace.id}-{phase}",
                "issuer": settings.IDENTITY_ISSUER,
                "subject": subject(workspace, phase),
                "audiences": [AZURE_AUDIENCE],
            }
            parameters = shlex.quote(json.dumps(credential, indent=2))
            commands.append(f"az ad app federated-credential create --id {client} --parameters {parameters}")
        yield Snippet(f"In the tenant {azure.tenant_id}, open the application {_purpose(phases)}", "\n".join(commands))


def _vault(workspace: Workspace, vault: VaultIdentity, roles: Roles) -> Iterator[Snippet]:
    # Without the address: an editor chooses it, and it would get the token of whoever pastes this.
    issuer, mount = settings.IDENTITY_ISSUER, f"auth/{vault.auth_path}"
    scope = f" -namespace={vault.namespace}" if vault.namespace else ""
    config = _command(f"vault write{scope} {mount}/config", f"oidc_discovery_url={issuer}", f"bound_issuer={issuer}")
    yield Snippet("Once, make Vault trust Terrace", f"vault auth enable{scope} -path={vault.auth_path} jwt\n{config}")
    for name, phases in roles.items():
        role = {
            "role_type": "jwt",
            "user_claim": "sub",
            "bound_audiences": [VAULT_AUDIENCE],
            "bound_claims": {
                "sub": [subject(workspace, phase) for phase in phases],
                "tenant_id": str(workspace.tenant_id),
            },
            "token_policies": [name],
            "token_ttl": "20m",
        }
        yield Snippet(
            f"Create the role {name}, {_purpose(phases)}. It grants your policy of the same name",
            f"vault write{scope} {mount}/role/{name} - <<'END'\n{json.dumps(role, indent=2)}\nEND",
        )


def _purpose(phases: list[str]) -> str:
    return "for " + " and ".join({"plan": "plans", "apply": "applies"}[phase] for phase in phases)


def _command(start: str, *options: str) -> str:
    return " \\\n  ".join([start, *map(shlex.quote, options)])
