"""The REST API. It follows no redirect and no link, so the token goes to one address only."""

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

import simplejson

from terrace_cli.api.logins import Login, is_loopback
from terrace_cli.errors import Code, Problem
from terrace_cli.terminal import note

# It takes as long to import as all the rest, and help and completion should be quick.
if TYPE_CHECKING:
    import httpx

Document = dict[str, Any]
Query = Mapping[str, str | int | list[str]] | None
# A proxy in front of a restarting server can answer with these.
TRANSIENT = {408, 425, 429}
# A longer silence looks like a hang.
QUIET_SECONDS = 5


class NoAnswer(Problem):
    """Worth another try."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"{url} does not answer: {cause.removesuffix('.')}.", Code.NO_ANSWER)


class Refused(Problem):
    def __init__(self, status: int, detail: str) -> None:
        hint = " Run `terrace login`, or check TERRACE_TOKEN." if status == 401 else ""
        super().__init__(detail + hint, Code.DENIED if status in (401, 403) else Code.ERROR)
        self.status = status


class Client:
    def __init__(self, login: Login, seconds: float = 120) -> None:
        import httpx

        self.url, self._seconds = login.url, seconds
        self._http = httpx.Client(
            base_url=f"{login.url}/api/v1/",
            headers={"Authorization": f"Bearer {login.token}", "User-Agent": "terrace"},
            verify=_trust(login),
            timeout=httpx.Timeout(seconds, connect=min(seconds, 10)),
            # A connection that is kept between two polls may be closing just as it is used again.
            limits=httpx.Limits(keepalive_expiry=1),
            trust_env=not is_loopback(login.url),
        )

    def get(self, path: str, query: Query = None) -> Document:
        return self._document("GET", path, params=query)

    def post(self, path: str, body: Document) -> Document:
        return self._document("POST", path, json=body)

    def write(self, method: str, path: str, body: Document, query: Query = None) -> Document:
        return self._document(method, path, json=body, params=query)

    def send(self, path: str, file: IO[bytes], media_type: str, query: Query = None, method: str = "POST") -> Document:
        return self._document(method, path, params=query, content=file, headers={"Content-Type": media_type})

    def stream(self, path: str, query: Query = None) -> Iterator[bytes]:
        with self._answer("GET", path, params=query) as response:
            yield from response.iter_bytes()

    def rows(self, path: str, query: Query = None) -> Iterator[Document]:
        query = dict(query or {})
        while True:
            page = self.get(path, query)
            if "results" not in page:
                raise self._not_terrace("with something else than a list")
            yield from page["results"]
            if not page["next"]:
                return
            query["cursor"] = parse_qs(urlsplit(page["next"]).query)["cursor"][0]

    def first_rows(self, path: str, limit: int, **query: str) -> list[Document]:
        return list(islice(self.rows(path, {**query, "limit": min(limit, 500)}), limit))

    def _document(self, method: str, path: str, **options: Any) -> Document:
        with self._answer(method, path, **options) as response:
            if (document := _parsed(response)) is None:
                raise self._not_terrace("with something else than JSON")
            return document

    @contextmanager
    def _answer(self, method: str, path: str, **options: Any) -> "Iterator[httpx.Response]":
        """A busy Terrace has changed nothing, so any request is sent again for as long as its answer may take."""
        import httpx

        file = options.get("content")
        start, began = file.tell() if file else 0, time.monotonic()
        try:
            while True:
                with self._http.stream(method, path, **options) as response:
                    if response.is_success:
                        yield response
                        return
                    pause = _asked_pause(response)
                    if pause is None or (waited := time.monotonic() + pause - began) > self._seconds:
                        raise self._problem(response)
                    if waited > QUIET_SECONDS:
                        note(f"Waiting {pause} s, because Terrace answered: {response.json()['detail']}")
                time.sleep(pause)
                if file:
                    file.seek(start)
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                hint = "For a private CA, use `terrace login --ca-file` or TERRACE_CA_FILE."
                raise Problem(f"The certificate of {self.url} is not trusted: {cause}. {hint}") from None
            raise NoAnswer(self.url, cause) from None

    def _problem(self, response: "httpx.Response") -> Problem:
        status, detail = response.status_code, str((_parsed(response) or {}).get("detail", ""))
        if status >= 500 or status in TRANSIENT:
            return NoAnswer(self.url, f"HTTP {status}. {detail}".strip())
        if detail:
            return Refused(status, detail)
        if response.is_redirect:
            return self._not_terrace(f"with a redirect to {response.headers.get('location')}, which is not followed")
        if status == 413:
            return Problem("A proxy in front of Terrace refused the request as too large.")
        return NoAnswer(self.url, f"HTTP {status}, from something else than Terrace")

    def _not_terrace(self, how: str) -> Problem:
        return Problem(f"{self.url} answers {how}. Is that Terrace's address?")


def _asked_pause(response: "httpx.Response") -> int | None:
    """Only Terrace's own. After a proxy's 503, the request may have been carried out."""
    seconds = response.headers.get("Retry-After", "")
    is_asked = response.status_code in (429, 503) and seconds.isdecimal()
    return max(int(seconds), 1) if is_asked and {"detail", "errors"} <= (_parsed(response) or {}).keys() else None


def _parsed(response: "httpx.Response") -> Document | None:
    try:
        # A float would change a long decimal.
        document = simplejson.loads(response.read(), parse_float=simplejson.RawJSON)
    except ValueError:
        return None
    return document if isinstance(document, dict) else None


def _trust(login: Login) -> ssl.SSLContext:
    if login.url.startswith("http:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = ssl.create_default_context()
    try:
        if login.ca:
            context.load_verify_locations(cadata=login.ca)
    except ssl.SSLError as error:
        raise Problem(f"The CA's certificate cannot be read: {error}") from None
    return context
