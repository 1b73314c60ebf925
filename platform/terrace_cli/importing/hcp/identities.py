"""Turns the `TFC_*` settings of dynamic credentials into a workspace's `identity`."""

import re
from collections.abc import Mapping

from terrace.core.errors import Invalid
from terrace.workspaces.identity_spec import Identity
from terrace_cli.api.client import Document
from terrace_cli.importing.hcp.report import Item
from terrace_cli.importing.hcp.variables import placeholder

SWITCH = re.compile(r"TFC_(?P<cloud>[A-Z]+)_PROVIDER_AUTH(?P<tag>_\w+)?")
EXTRA = re.compile(r"TFC_WORKLOAD_IDENTITY_AUDIENCE(_(?P<tag>\w+))?")
# For each cloud: the end of HCP's settings that name who a run is, and the fields for an apply and a plan.
ROLES = {
    "AWS": ("ROLE_ARN", "roleArn", "planRoleArn"),
    "GCP": ("SERVICE_ACCOUNT_EMAIL", "serviceAccount", "planServiceAccount"),
    "AZURE": ("CLIENT_ID", "clientId", "planClientId"),
    "VAULT": ("ROLE", "role", "planRole"),
}
# The environment. A sensitive value is None.
Settings = Mapping[str, str | None]


class Unmapped(Exception):
    """Says why."""


def identity_of(settings: Settings, subject: str, item: Item) -> tuple[Document, list[Document]]:
    """Also returns a placeholder for each identity that is left out: a run without it could act as someone else."""
    identity: Document = {}
    placeholders = []
    for key in sorted(settings):
        try:
            if (switch := SWITCH.fullmatch(key)) and (settings[key] is None or str(settings[key]).lower() == "true"):
                identity |= _cloud(switch["cloud"], switch["tag"], settings, subject, item)
            elif extra := EXTRA.fullmatch(key):
                token = {"name": extra["tag"] or "hcp", "audience": _read(settings, key)}
                identity |= _checked({"tokens": [*identity.get("tokens", []), token]})
                file = f"TERRACE_IDENTITY_{token['name'].upper()}_FILE"
                item.note("todo", key, f"Read the token from the file that {file} names, and trust {subject}:phase:*.")
        except Unmapped as cause:
            advice = "Set the workspace's identity yourself, then remove this variable."
            placeholders.append(placeholder(key, advice))
            item.note("todo", key, f"Not copied, because {cause}. {advice}")
    return identity, placeholders


def _cloud(cloud: str, tag: str | None, settings: Settings, subject: str, item: Item) -> Document:
    if tag or cloud not in ROLES:
        raise Unmapped("a workspace has one identity each for AWS, Google Cloud, Azure and Vault")

    def setting(name: str) -> str:
        return _read(settings, f"TFC_{cloud}_{name}") or _read(settings, f"TFC_DEFAULT_{cloud}_{name}")

    ending, for_apply, for_plan = ROLES[cloud]
    roles = {phase: setting(f"{phase.upper()}_{ending}") or setting(f"RUN_{ending}") for phase in ("plan", "apply")}
    part = {for_apply: roles["apply"], for_plan: roles["plan"] if roles["plan"] != roles["apply"] else ""}
    audience = setting("WORKLOAD_IDENTITY_AUDIENCE")
    if cloud == "AWS":
        part["audience"] = audience
    elif cloud == "GCP":
        part["provider"] = setting("WORKLOAD_PROVIDER_NAME") or (
            f"projects/{setting('PROJECT_NUMBER')}/locations/global/workloadIdentityPools/"
            f"{setting('WORKLOAD_POOL_ID')}/providers/{setting('WORKLOAD_PROVIDER_ID')}"
        )
        item.note("todo", "identity.gcp.provider", "It trusts HCP's issuer. Make a provider for Terrace, and name it.")
    elif cloud == "AZURE":
        part |= {
            "tenantId": _read(settings, "ARM_TENANT_ID"),
            "subscriptionId": settings.get("ARM_SUBSCRIPTION_ID") or "",
        }
    else:
        part |= {"address": setting("ADDR"), "namespace": setting("NAMESPACE"), "authPath": setting("AUTH_PATH")}
        item.note("todo", "identity.vault.authPath", "It trusts HCP's issuer. Mount a method for Terrace, and name it.")
        if "TFC_VAULT_ENCODED_CACERT" in settings:
            item.note("todo", "TFC_VAULT_ENCODED_CACERT", "Have the operator add this CA to those that runners trust.")
    name = cloud.lower()
    identity = _checked({name: {field: value for field, value in part.items() if value}})
    if audience and cloud != "AWS":
        item.note("differs", f"identity.{name}", f"Tokens have the default audience, not {audience}.")
    for phase, role in roles.items():
        item.note(
            "todo", f"identity.{name}", f"Let {role or roles['apply']} trust the subject {subject}:phase:{phase}."
        )
    return identity


def _read(settings: Settings, key: str) -> str:
    if (value := settings.get(key, "")) is None:
        raise Unmapped(f"{key} is sensitive")
    return value.strip()


def _checked(identity: Document) -> Document:
    try:
        Identity.parse(identity, "identity")
    except Invalid as refusal:
        raise Unmapped("; ".join(f"{path} {cause}" for path, cause in refusal.fields.items())) from None
    return identity
