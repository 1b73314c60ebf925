"""The answer to a runner's call for identity tokens, and what may not stand beside them."""

from typing import TypedDict

# The other ways to sign in. Most would silently win over the identity.
RIVALS = {
    "aws": """
        AWS_ACCESS_KEY_ID AWS_ACCESS_KEY AWS_SECRET_ACCESS_KEY AWS_SECRET_KEY AWS_SESSION_TOKEN AWS_SECURITY_TOKEN
        AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SHARED_CREDENTIALS_FILE
        AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_CONTAINER_CREDENTIALS_RELATIVE_URI
    """,
    "gcp": """
        GOOGLE_CREDENTIALS GOOGLE_BACKEND_CREDENTIALS GOOGLE_CLOUD_KEYFILE_JSON GCLOUD_KEYFILE_JSON
        GOOGLE_OAUTH_ACCESS_TOKEN CLOUDSDK_AUTH_ACCESS_TOKEN CLOUDSDK_AUTH_ACCESS_TOKEN_FILE
    """,
    "azure": """
        ARM_CLIENT_SECRET ARM_CLIENT_SECRET_FILE_PATH ARM_CLIENT_CERTIFICATE ARM_CLIENT_CERTIFICATE_PATH
        ARM_ACCESS_KEY ARM_SAS_TOKEN ARM_OIDC_TOKEN ARM_OIDC_REQUEST_TOKEN ARM_USE_MSI ARM_USE_AKS_WORKLOAD_IDENTITY
        AZURE_CLIENT_SECRET AZURE_CLIENT_CERTIFICATE_PATH AZURE_PASSWORD
    """,
    "vault": "VAULT_TOKEN VAULT_AGENT_ADDR TERRAFORM_VAULT_AUTH_JWT",
}
# With these a workspace turns off what a set gives to all.
SWITCHED_OFF = ("", "false")


class Grant(TypedDict):
    phase: str
    runId: str
    # Under `aws`, `gcp`, `azure`, `vault`, or the name that `extra_token` gives.
    tokens: dict[str, str]
    # When to ask again.
    refreshSeconds: float


def conflict(key: str, source: str, kind: str) -> str:
    return (
        f"{key}, from {source}, conflicts with identity.{kind}. "
        "Remove the variable, or override it with an empty value."
    )


def extra_token(name: str) -> str:
    return f"extra-{name.lower()}"


def gcp_audience(provider: str) -> str:
    return f"//iam.googleapis.com/{provider}"
