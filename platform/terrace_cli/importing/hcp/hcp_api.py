"""A client of HCP Terraform's API. Download addresses are secrets like the token, so no message shows one."""

import json
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import IO, Any, Self

import httpx

from terrace_cli.api.client import Document
from terrace_cli.api.logins import Login, address, is_loopback
from terrace_cli.errors import Code, Problem
from terrace_cli.importing.hcp.tokens import token_for

PAGE_SIZE = 100
MOST_REDIRECTS = 5
# A rate limit passes by itself, so it gets more patience than a failure.
MOST_LIMITS, MOST_FAILURES = 30, 3
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 120


class HcpRefused(Problem):
    """Concerns one thing, so the others can go on. HCP also answers 404 for what the token may not see."""

    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status


class HcpApi:
    def __init__(self, hostname: str) -> None:
        self._root = httpx.URL(url := address(hostname))
        if self._root.scheme != "https" or self._root.path != "/":
            raise Problem("--hostname takes a host that serves HTTPS, without a path.")
        self.host = url.removeprefix("https://")
        self._login = Login(url, token_for(self.host))
        self._http = httpx.Client(
            headers={"User-Agent": "terrace"},
            verify=ssl.create_default_context(),
            timeout=httpx.Timeout(120, connect=10),
            trust_env=not is_loopback(url),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str, query: Document | None = None) -> Document:
        return self._document(self._url("tfe.v2", path).copy_merge_params(query or {}), path)

    def rows(self, path: str, query: Document | None = None) -> list[Document]:
        found, number = dict[str, Document](), 1
        while number:
            page = self.get(path, {**(query or {}), "page[number]": number, "page[size]": PAGE_SIZE})
            # A row that is added meanwhile pushes another onto the next page too.
            found |= {row["id"]: row for row in page["data"]}
            following = page.get("meta", {}).get("pagination", {}).get("next-page") or 0
            number = following if following > number else 0
        return list(found.values())

    def rows_if_any(self, path: str) -> list[Document] | None:
        """None if the organization lacks the feature, or the token may not see it."""
        try:
            return self.rows(path)
        except HcpRefused as refusal:
            if refusal.status not in (403, 404):
                raise
            return None

    def post(self, path: str, body: Document) -> None:
        self._answer("POST", self._url("tfe.v2", path), path, json.dumps(body).encode()).close()

    @contextmanager
    def download(self, link: str, what: str) -> Iterator[IO[bytes]]:
        """`link` is an address, or a path of the API."""
        with tempfile.TemporaryFile() as file:
            self._fetch(self._url("tfe.v2", link), what, file)
            file.seek(0)
            yield file

    def module_link(self, module: str, version: str) -> str:
        url = self._url("modules.v1", path := f"{module}/{version}/download")
        with closing(self._answer("GET", url, path)) as response:
            if not (link := response.headers.get("X-Terraform-Get")):
                raise HcpRefused(f"{self.host} names no archive for {path}.")
        return str(_joined(url, link))

    @cached_property
    def _services(self) -> Document:
        return self._document(self._root.join("/.well-known/terraform.json"), "its list of services")

    def _url(self, service: str, path: str) -> httpx.URL:
        if not isinstance(base := self._services.get(service), str):
            raise HcpRefused(f"{self.host} does not offer {service}. Is it HCP Terraform or Terraform Enterprise?")
        return _joined(_joined(self._root, f"{base.rstrip('/')}/"), path)

    def _document(self, url: httpx.URL, what: str) -> Document:
        with tempfile.SpooledTemporaryFile(2**24) as file:
            self._fetch(url, what, file)
            file.seek(0)
            try:
                return dict(json.load(file))
            except (ValueError, TypeError):
                raise HcpRefused(f"{self.host} answers with something else than JSON for {what}.") from None

    def _fetch(self, url: httpx.URL, what: str, file: IO[bytes]) -> None:
        try:
            with closing(self._answer("GET", url, what)) as response:
                file.writelines(response.iter_bytes())
        except httpx.RequestError as error:
            raise HcpRefused(f"The download of {what} broke off: {type(error).__name__}.") from None

    def _answer(self, method: str, url: httpx.URL, what: str, body: bytes | None = None) -> httpx.Response:
        for _ in range(MOST_REDIRECTS):
            if url.scheme != "https":
                raise HcpRefused(f"{self.host} offers {what} at an address that is not HTTPS.")
            response = self._patiently(method, url, body)
            if response.is_success:
                return response
            response.close()
            if response.status_code == 401 and self._is_own(url):
                raise Problem(f"{self.host} does not accept the token. Run `terraform login {self.host}`.", Code.DENIED)
            if not (response.has_redirect_location and method == "GET"):
                break
            url = _joined(url, response.headers["Location"])
        hint = " It does not exist, or the token may not see it." if response.status_code == 404 else ""
        raise HcpRefused(f"{url.host} answers {response.status_code} for {what}.{hint}", response.status_code)

    def _patiently(self, method: str, url: httpx.URL, body: bytes | None) -> httpx.Response:
        headers = {"Content-Type": "application/vnd.api+json"} if body else {}
        if self._is_own(url):
            headers["Authorization"] = f"Bearer {self._login.token}"
        request, limits, failures = self._http.build_request(method, url, headers=headers, content=body), 0, 0
        while True:
            pause = FIRST_PAUSE_SECONDS * 2**failures
            try:
                response = self._http.send(request, stream=True)
            except httpx.RequestError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise Problem(f"The certificate of {url.host} is not trusted. Set SSL_CERT_FILE.") from None
                if (failures := failures + 1) > MOST_FAILURES:
                    raise Problem(f"{url.host} does not answer: {type(error).__name__}.", Code.NO_ANSWER) from None
            else:
                if response.status_code == 429 and (limits := limits + 1) <= MOST_LIMITS:
                    pause = _seconds(response.headers.get("X-RateLimit-Reset") or response.headers.get("Retry-After"))
                elif not response.is_server_error or (failures := failures + 1) > MOST_FAILURES:
                    return response
                response.close()
            time.sleep(pause)

    def _is_own(self, url: httpx.URL) -> bool:
        return (url.scheme, url.host, url.port) == (self._root.scheme, self._root.host, self._root.port)


def _joined(base: httpx.URL, link: str) -> httpx.URL:
    try:
        return base.join(link)
    except (httpx.InvalidURL, ValueError):
        raise HcpRefused(f"{base.host} gives a malformed address.") from None


def _seconds(header: Any) -> float:
    """HCP's reset header has the seconds that are left, with a fraction."""
    try:
        return min(LONGEST_PAUSE_SECONDS, max(0.05, float(header)))
    except (TypeError, ValueError):
        return 1
