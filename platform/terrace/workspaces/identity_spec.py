"""The part of a workspace's spec that says whom its runs sign in as."""

from typing import Annotated

from pydantic import Field, field_validator

from terrace.core.names import Rule
from terrace.core.schema import Schema

# People paste these values into a shell, as part of a trust policy, so each has a narrow form.
_ID, _NAME = "[-a-z0-9]+", "[A-Za-z0-9_][-A-Za-z0-9_.]*"
_NAME_WORDS = "ASCII letters, digits, '-', '_' and '.'"
Audience = Annotated[str, Rule("[A-Za-z0-9/][-A-Za-z0-9_.:/@]*", 255, "ASCII letters, digits and '-_.:/@'")]
RoleArn = Annotated[
    str,
    Rule(
        "arn:aws[-a-z]*:iam::[0-9]{12}:role/[-A-Za-z0-9_+=,.@/]+",
        600,
        "characters of a role's ARN, as in arn:aws:iam::111122223333:role/deployer",
    ),
]
PoolProvider = Annotated[
    str,
    Rule(
        f"projects/[0-9]+/locations/global/workloadIdentityPools/{_ID}/providers/{_ID}",
        200,
        "characters, as in projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER",
    ),
]
ServiceAccount = Annotated[
    str,
    Rule(
        r"[a-z0-9][-a-z0-9.]*@[-a-z0-9.]+\.gserviceaccount\.com",
        254,
        "characters of a service account's address, as in deployer@PROJECT.iam.gserviceaccount.com",
    ),
]
Guid = Annotated[str, Rule("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", 36, "characters of a GUID")]
VaultAddress = Annotated[
    str,
    Rule(
        r"https?://[-A-Za-z0-9_.:\[\]]+(/[-A-Za-z0-9_./]*)?",
        500,
        "characters of an address, as in https://vault.example.com:8200",
    ),
]
VaultRole = Annotated[str, Rule(_NAME, 128, _NAME_WORDS)]
VaultPath = Annotated[str, Rule(f"{_NAME}(/{_NAME})*", 200, f"{_NAME_WORDS}, with '/' between names")]


class AwsIdentity(Schema):
    role_arn: RoleArn
    """The IAM role that an apply assumes."""
    plan_role_arn: RoleArn | None = None
    """The role that a plan assumes. Default: `roleArn`."""
    audience: Audience = "aws.workload.identity"
    """The audience of the identity provider in IAM."""


class GcpIdentity(Schema):
    provider: PoolProvider
    """The workload identity provider: `projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME`."""
    service_account: ServiceAccount
    """The address of the service account that an apply acts as."""
    plan_service_account: ServiceAccount | None = None
    """The one that a plan acts as. Default: `serviceAccount`."""


class AzureIdentity(Schema):
    client_id: Guid
    """The application or managed identity that an apply signs in as."""
    plan_client_id: Guid | None = None
    """The one that a plan signs in as. Default: `clientId`."""
    tenant_id: Guid
    """The Microsoft Entra tenant."""
    subscription_id: Guid | None = None
    """The subscription that the provider works in."""


class VaultIdentity(Schema):
    address: VaultAddress
    """Where the runner reaches Vault."""
    role: VaultRole
    """The role that an apply logs in with."""
    plan_role: VaultRole | None = None
    """The role that a plan logs in with. Default: `role`."""
    auth_path: VaultPath = "jwt"
    """Where the JWT auth method is mounted."""
    namespace: VaultPath | None = None
    """The Vault namespace."""


class ExtraToken(Schema):
    name: Annotated[str, Rule("[A-Za-z][A-Za-z0-9_]*", 63, "ASCII letters, digits and '_', and start with a letter")]
    """The variable `TERRACE_IDENTITY_<NAME>_FILE`, in capitals, holds the path of the token's file."""
    audience: Audience
    """The token's `aud` claim."""


class Identity(Schema):
    aws: AwsIdentity | None = None
    """Assume an IAM role in AWS."""
    gcp: GcpIdentity | None = None
    """Act as a service account in Google Cloud."""
    azure: AzureIdentity | None = None
    """Sign in to Azure."""
    vault: VaultIdentity | None = None
    """Log in to Vault, and set `VAULT_ADDR` and `VAULT_TOKEN`."""
    tokens: list[ExtraToken] = Field([], max_length=10)
    """Tokens for any other service that trusts OpenID Connect."""

    @field_validator("tokens")
    @classmethod
    def check_tokens(cls, tokens: list[ExtraToken]) -> list[ExtraToken]:
        names = [token.name.upper() for token in tokens]
        for repeated in (name for name in names if names.count(name) > 1):
            raise ValueError(f"has the name {repeated} twice")
        return tokens

    def as_input(self) -> dict[str, object]:
        """With its defaults. Empty if it names nothing."""
        return {kind: part for kind, part in self.model_dump(by_alias=True, exclude_none=True).items() if part}
