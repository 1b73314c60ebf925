"""`terraform login`: OAuth's code flow with PKCE. The page on which a person agrees is in ui/accounts."""

import re
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Self
from urllib.parse import urlencode

from authlib.oauth2.rfc7636.challenge import compare_s256_code_challenge
from django.core import signing
from django.db import transaction
from django.http import HttpRequest, JsonResponse, QueryDict
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from terrace.accounts.actions import create_token
from terrace.accounts.models import User
from terrace.accounts.schemas import NewToken
from terrace.core.errors import Refusal
from terrace.tfe.jsonapi import BASE
from terrace.tfe.models import UsedCode

CLIENT = "terraform-cli"
PORTS = range(10000, 10011)
CODE_LIFE = timedelta(minutes=2)
TOKEN = NewToken(name="Command-line login")
SALT = "terrace.tfe.login"


@dataclass(frozen=True)
class Authorization:
    """What the CLI asks for. Its code goes only to a port of the person's own machine."""

    redirect_uri: str
    challenge: str
    state: str

    @classmethod
    def of(cls, query: QueryDict) -> Self:
        asked = cls(*(query.get(name, "") for name in ("redirect_uri", "code_challenge", "state")))
        fixed = [query.get(name) for name in ("client_id", "response_type", "code_challenge_method")]
        is_local = asked.redirect_uri in [f"http://localhost:{port}/login" for port in PORTS]
        if not (
            is_local and fixed == [CLIENT, "code", "S256"] and re.fullmatch(r"[-\w]{43}", asked.challenge, re.ASCII)
        ):
            raise Refusal("This address did not come from `terraform login` or `tofu login`. Run the command again.")
        return asked

    def granted(self, user: User) -> str:
        """The address that takes the code to the CLI."""
        code = signing.dumps([uuid.uuid4().hex, user.pk, self.redirect_uri, self.challenge], salt=SALT)
        return f"{self.redirect_uri}?{urlencode({'code': code, 'state': self.state})}"


@require_safe
def services(request: HttpRequest) -> JsonResponse:
    login = {"client": CLIENT, "grant_types": ["authz_code"], "ports": [PORTS[0], PORTS[-1]]}
    return JsonResponse(
        {
            "login.v1": login | {"authz": "/accounts/cli-login/", "token": "/api/oauth/token"},
            "modules.v1": "/api/registry/v1/modules/",
            **dict.fromkeys(["tfe.v2", "tfe.v2.1", "tfe.v2.2"], BASE),
        }
    )


@csrf_exempt
@require_POST
@never_cache
@transaction.atomic
def exchange_code(request: HttpRequest) -> JsonResponse:
    if not (user := _owner_of_code(request.POST)):
        detail = "The code is wrong, used or expired. Run the command again."
        return JsonResponse({"error": "invalid_grant", "error_description": detail}, status=400)
    return JsonResponse({"access_token": create_token(user, TOKEN, acting_user=user)[1], "token_type": "bearer"})


def _owner_of_code(form: QueryDict) -> User | None:
    try:
        id, user_id, redirect_uri, challenge = signing.loads(form.get("code", ""), salt=SALT, max_age=CODE_LIFE)
    except signing.BadSignature:
        return None
    verifier = form.get("code_verifier", "")
    if form.get("redirect_uri") != redirect_uri or not (
        verifier.isascii() and compare_s256_code_challenge(verifier, challenge)
    ):
        return None
    UsedCode.objects.filter(used_at__lt=timezone.now() - timedelta(days=1)).delete()
    is_unused = UsedCode.objects.get_or_create(pk=id)[1]
    return User.objects.filter(pk=user_id, is_active=True).first() if is_unused else None
