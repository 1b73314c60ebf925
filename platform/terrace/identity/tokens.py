"""What a run's tokens say, and for how long."""

from uuid import UUID, uuid4

from django.conf import settings
from django.utils import timezone
from joserfc import jwt
from joserfc.jwk import RSAKey

from terrace.core.errors import Invalid
from terrace.identity.keys import ALGORITHM, key_ring
from terrace.workspaces.identity_spec import Identity
from terrace.workspaces.models import Workspace
from terrace_protocol.identity import Grant, extra_token, gcp_audience

AZURE_AUDIENCE, VAULT_AUDIENCE = "api://AzureADTokenExchange", "vault.workload.identity"
CLAIMS = (
    *("iss", "sub", "aud", "iat", "nbf", "exp", "jti"),
    *("tenant", "tenant_id", "workspace", "workspace_id", "run_id", "phase", "trigger"),
)
LONGEST_AWS_SUBJECT = 255
# Google refuses a token from the future, and its clock may be behind.
BACKDATED_SECONDS = 30
# So most of a token's life is left for an outage of web.
REFRESHES_PER_LIFE = 12


def subject(workspace: Workspace, phase: str) -> str:
    """No name holds a colon here, so that a pattern for one workspace cannot match those of a namespace."""
    return f"tenant:{workspace.tenant.name}:workspace:{workspace.name.replace(':', '/')}:phase:{phase}"


def check_subject_fits(workspace: Workspace, identity: Identity) -> None:
    if identity.aws and (excess := len(subject(workspace, "apply")) - LONGEST_AWS_SUBJECT) > 0:
        cause = f"the workspace's name is {excess} character(s) too long for the subject of a token for AWS"
        raise Invalid({"spec.identity.aws": cause})


def issue(
    workspace: Workspace, identity: Identity, *, phase: str, run_id: UUID, trigger: str, phase_seconds: int
) -> Grant:
    signer, now = key_ring().current, int(timezone.now().timestamp())
    key, life = RSAKey.import_key(signer.private_pem), settings.IDENTITY_TOKEN_SECONDS
    claims = {
        "iss": settings.IDENTITY_ISSUER,
        "sub": subject(workspace, phase),
        "iat": now - BACKDATED_SECONDS,
        "nbf": now - BACKDATED_SECONDS,
        "tenant": workspace.tenant.name,
        "tenant_id": str(workspace.tenant_id),
        "workspace": workspace.name,
        "workspace_id": str(workspace.id),
        "run_id": str(run_id),
        "phase": phase,
        "trigger": trigger,
    }
    tokens = {}
    for name, audience in _audiences(identity).items():
        # The azurerm provider reads its file only once, and presents that token again each hour.
        expires = now + life + (phase_seconds if name == "azure" else 0)
        own = {"aud": audience, "exp": expires, "jti": str(uuid4())}
        tokens[name] = jwt.encode({"alg": ALGORITHM, "kid": signer.kid}, claims | own, key)
    return {"phase": phase, "runId": str(run_id), "tokens": tokens, "refreshSeconds": life / REFRESHES_PER_LIFE}


def _audiences(identity: Identity) -> dict[str, str]:
    known = {
        "aws": identity.aws and identity.aws.audience,
        "gcp": identity.gcp and gcp_audience(identity.gcp.provider),
        "azure": identity.azure and AZURE_AUDIENCE,
        "vault": identity.vault and VAULT_AUDIENCE,
    }
    extra = {extra_token(token.name): token.audience for token in identity.tokens}
    return {name: audience for name, audience in known.items() if audience} | extra
