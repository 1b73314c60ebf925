"""Refusals that a person can act on. Every surface shows their text as it is."""

from collections.abc import Mapping


class Refusal(Exception):
    status = 400

    def __init__(self, detail: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.fields = dict(fields or {})
        self.headers: dict[str, str] = {}

    def as_json(self) -> dict[str, object]:
        return {"detail": self.detail, "errors": [{"field": name, "cause": why} for name, why in self.fields.items()]}


class Invalid(Refusal):
    """Bad input, as causes by the path of the field."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {why}" if name else why for name, why in fields.items()), fields)


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class NotYet(Refusal):
    """A runner repeats its call."""

    status = 425


class Busy(Refusal):
    """The request gave up waiting for a lock or a connection."""

    status = 503

    def __init__(self) -> None:
        super().__init__("Terrace is busy with other changes, so this one was not made. Try again in a moment.")
        self.headers = {"Retry-After": "2"}


class TooManyRequests(Refusal):
    status = 429

    def __init__(self, detail: str, seconds: int) -> None:
        super().__init__(detail)
        self.headers = {"Retry-After": str(seconds)}


class TooLarge(Refusal):
    status = 413

    def __init__(self, what: str, limit: int, setting: str) -> None:
        super().__init__(f"{what} is over the limit of {limit:,} (TERRACE_{setting}).")
