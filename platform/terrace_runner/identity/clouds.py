"""The variables and files through which each provider, backend and command-line tool finds its identity."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from terrace_protocol.identity import Grant, extra_token, gcp_audience


@dataclass(frozen=True)
class Setup:
    variables: dict[str, str]
    # Beside the tokens, by name.
    files: dict[str, str] = field(default_factory=dict)


def setups(identity: dict[str, Any], grant: Grant, folder: Path) -> dict[str, Setup]:
    """By the identity's field. A saved plan can hold a path, so none depends on the phase."""
    return {kind: MAKERS[kind](part, grant, folder) for kind, part in identity.items()}


def token_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.jwt"


def of_phase(part: dict[str, str], grant: Grant, name: str) -> str:
    """In a plan, `planRole` takes the place of `role`, and so on."""
    return part.get(f"plan{name[0].upper()}{name[1:]}", part[name]) if grant["phase"] == "plan" else part[name]


def _aws(aws: dict[str, str], grant: Grant, folder: Path) -> Setup:
    return Setup(
        {
            "AWS_ROLE_ARN": of_phase(aws, grant, "roleArn"),
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(token_file(folder, "aws")),
            "AWS_ROLE_SESSION_NAME": f"terrace-{grant['phase']}-{grant['runId']}",
        }
    )


def _gcp(gcp: dict[str, str], grant: Grant, folder: Path) -> Setup:
    account = f"projects/-/serviceAccounts/{of_phase(gcp, grant, 'serviceAccount')}"
    credentials = {
        "type": "external_account",
        "audience": gcp_audience(gcp["provider"]),
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "service_account_impersonation_url": f"https://iamcredentials.googleapis.com/v1/{account}:generateAccessToken",
        "credential_source": {"file": str(token_file(folder, "gcp"))},
    }
    names = ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE")
    return Setup(dict.fromkeys(names, str(folder / "gcp.json")), {"gcp.json": json.dumps(credentials)})


def _azure(azure: dict[str, str], grant: Grant, folder: Path) -> Setup:
    """Older backends know only ARM_CLIENT_ID. The AZURE_ names are those of Microsoft's own libraries."""
    client = of_phase(azure, grant, "clientId")
    variables = {
        "ARM_USE_OIDC": "true",
        "ARM_CLIENT_ID_FILE_PATH": str(folder / "azure-client-id"),
        **dict.fromkeys(("ARM_CLIENT_ID", "AZURE_CLIENT_ID"), client),
        **dict.fromkeys(("ARM_TENANT_ID", "AZURE_TENANT_ID"), azure["tenantId"]),
        **dict.fromkeys(("ARM_OIDC_TOKEN_FILE_PATH", "AZURE_FEDERATED_TOKEN_FILE"), str(token_file(folder, "azure"))),
        **({"ARM_SUBSCRIPTION_ID": azure["subscriptionId"]} if "subscriptionId" in azure else {}),
    }
    return Setup(variables, {"azure-client-id": client})


def _vault(vault: dict[str, str], grant: Grant, folder: Path) -> Setup:
    return Setup(
        {
            "VAULT_ADDR": vault["address"],
            # The provider's child token would need a right of its own, and nobody would renew it.
            "TERRAFORM_VAULT_SKIP_CHILD_TOKEN": "true",
            **({"VAULT_NAMESPACE": vault["namespace"]} if "namespace" in vault else {}),
        }
    )


def _extra(tokens: list[dict[str, str]], grant: Grant, folder: Path) -> Setup:
    names = [token["name"] for token in tokens]
    return Setup(
        {f"TERRACE_IDENTITY_{name.upper()}_FILE": str(token_file(folder, extra_token(name))) for name in names}
    )


MAKERS: dict[str, Callable[..., Setup]] = {"aws": _aws, "gcp": _gcp, "azure": _azure, "vault": _vault, "tokens": _extra}
