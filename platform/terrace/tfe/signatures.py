"""The CLI sends no token with an upload, or when it reads a log. Such an address stands for the token that asked."""

from datetime import timedelta

from terrace.accounts.models import Token
from terrace.core.errors import Unauthenticated
from terrace.core.http.signed_urls import check_signature, sign
from terrace.tfe.finding import HEX_ID
from terrace.tfe.jsonapi import Call

# The CLI keeps a log's address for as long as it waits, which may be for an approval.
LIFETIMES = {"code": timedelta(minutes=30), "state": timedelta(minutes=30), "logs": timedelta(days=1)}


def route_for(purpose: str) -> str:
    return rf"signed/{purpose}/(?P<subject>[-.\w]+)/(?P<token>{HEX_ID})/(?P<signature>[-.\w]+)"


def signed_address(call: Call, purpose: str, subject: str) -> str:
    token = call.token.id.hex
    signature = sign(f"tfe.{purpose}", f"{subject}/{token}", LIFETIMES[purpose])
    return call.address(f"signed/{purpose}/{subject}/{token}/{signature}")


def signer_of(purpose: str, subject: str, token: str, signature: str) -> Token:
    check_signature(f"tfe.{purpose}", f"{subject}/{token}", signature)
    found = Token.objects.select_related("user").filter(pk=token).first()
    if not (found and found.works):
        raise Unauthenticated("The token that asked for this address has expired or was revoked.")
    return found
