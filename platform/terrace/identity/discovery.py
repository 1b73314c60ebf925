"""The two documents from which a cloud learns the issuer's keys. They are public."""

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from terrace.identity.keys import ALGORITHM, key_ring
from terrace.identity.tokens import CLAIMS

JWKS = ".well-known/jwks"
briefly_cached = cache_control(public=True, max_age=300)


@require_safe
@briefly_cached
def configuration(request: HttpRequest) -> JsonResponse:
    return JsonResponse(
        {
            "issuer": settings.IDENTITY_ISSUER,
            "jwks_uri": f"{settings.IDENTITY_ISSUER}/{JWKS}",
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": [ALGORITHM],
            "scopes_supported": ["openid"],
            "claims_supported": CLAIMS,
        }
    )


@require_safe
@briefly_cached
def public_keys(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"keys": [key.public for key in key_ring().published]})


routes = [path(".well-known/openid-configuration", configuration), path(JWKS, public_keys)]
