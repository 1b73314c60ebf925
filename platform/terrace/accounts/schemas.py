from datetime import datetime
from uuid import UUID

from pydantic import Field

from terrace.core.names import Username
from terrace.core.schema import Reply, Schema


class NewUser(Schema):
    username: Username
    password: str | None = Field(None, max_length=256)
    """Without one, the user can only use tokens."""
    platform_admin: bool = False


class UserChange(Schema):
    password: str | None = Field(None, max_length=256)
    platform_admin: bool | None = None
    active: bool | None = None
    """False ends the user's tokens and sign-ins."""


class UserInfo(Reply):
    username: str
    platform_admin: bool
    active: bool


class NewToken(Schema):
    name: str = Field(min_length=1, max_length=100)
    expires_in_days: int = Field(90, ge=1, le=3650)


class TokenInfo(Reply):
    id: UUID
    name: str
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None


class IssuedToken(TokenInfo):
    token: str
    """Shown only in this answer."""
