"""Identities for a workspace's spec, and what its page says to paste."""

import html
import re

import jwt

ROLE = "arn:aws:iam::111122223333:role/"
POOL = "projects/123456/locations/global/workloadIdentityPools/terrace"
PLAN_CLIENT, CLIENT, AZURE_TENANT, SUBSCRIPTION = (f"{digit * 8}-0000-0000-0000-000000000000" for digit in "1234")
CLOUDS = {
    "aws": {"roleArn": f"{ROLE}writer", "planRoleArn": f"{ROLE}reader"},
    "gcp": {
        "provider": f"{POOL}/providers/runs",
        "serviceAccount": "writer@shop.iam.gserviceaccount.com",
        "planServiceAccount": "reader@shop.iam.gserviceaccount.com",
    },
    "azure": {
        "clientId": CLIENT,
        "planClientId": PLAN_CLIENT,
        "tenantId": AZURE_TENANT,
        "subscriptionId": SUBSCRIPTION,
    },
    "tokens": [{"name": "Registry", "audience": "https://registry.example.com"}],
}


def vault_at(address):
    return {"address": address, "role": "writer", "planRole": "reader", "authPath": "ci/terrace"}


def snippets(page, cloud):
    return [html.unescape(text) for text in re.findall(rf'<pre[^>]* id="trust-{cloud}-\d"[^>]*>([^<]*)', page)]


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})
