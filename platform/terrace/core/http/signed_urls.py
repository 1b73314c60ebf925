"""Signatures for addresses that are fetched without a token. Each opens one thing for one purpose, until it expires."""

import re
import time
from datetime import timedelta

from django.core.signing import BadSignature, Signer

from terrace.core.errors import Forbidden

# It may stand in a path or a query, and has a form by which the log knows it.
SIGNATURE = re.compile(r"sig\.(?P<expiry>[0-9]{1,12})\.(?P<mac>[-_0-9A-Za-z]+)")


def sign(purpose: str, subject: object, lifetime: timedelta) -> str:
    expiry = int(time.time() + lifetime.total_seconds())
    return f"sig.{expiry}.{_signer(purpose).signature(f'{expiry}:{subject}')}"


def check_signature(purpose: str, subject: object, signature: str) -> None:
    found = SIGNATURE.fullmatch(signature)
    try:
        if found and int(found["expiry"]) > time.time():
            _signer(purpose).unsign(f"{found['expiry']}:{subject}:{found['mac']}")
            return
    except BadSignature:
        pass
    raise Forbidden("This address has expired, or its signature is wrong. Ask for a new one.")


def without_signatures(text: str) -> str:
    return SIGNATURE.sub("(signature)", text)


def _signer(purpose: str) -> Signer:
    return Signer(salt=f"terrace.signed_urls.{purpose}")
