from base64 import b64decode

from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from terrace.accounts.models import Token, User, hash_token
from terrace.accounts.request_rate import count_request
from terrace.core.errors import Unauthenticated


class BearerToken(BaseAuthentication):
    takes_passwords = False

    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        token = token_in(request.headers.get("Authorization", ""), as_password=self.takes_passwords)
        if token and self.is_limited(request):
            count_request(token)
        return (token.user, token) if token else None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"

    def is_limited(self, request: Request) -> bool:
        return True


class TokenAsPassword(BearerToken):
    """For engines. It sends no Basic challenge, or a browser would remember the token and send it for other sites."""

    takes_passwords = True


def token_in(authorization: str, *, as_password: bool = False) -> Token | None:
    scheme, _, secret = authorization.partition(" ")
    if as_password and scheme.lower() == "basic":
        try:
            secret = b64decode(secret).decode().rpartition(":")[2]
        except ValueError:
            raise Unauthenticated("The Basic credentials are not valid base64 text.") from None
    elif scheme.lower() != "bearer":
        return None
    token = Token.objects.select_related("user").filter(hash=hash_token(secret.strip())).first()
    if token is None or not token.works:
        raise Unauthenticated("The token is unknown, expired or revoked.")
    return token


class BearerTokenScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerToken
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


def user_of(request: HttpRequest | Request) -> User:
    if not isinstance(request.user, User):
        raise Unauthenticated("Sign in first.")
    return request.user
