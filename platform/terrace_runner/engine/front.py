"""Serves the mirror's providers to the engine, in the two protocols that it speaks.

A package from a registry is offered in the registry protocol, with its signed checksums. The engine then checks the
signature itself, and locks every platform. Any other package is offered in the network mirror protocol. For a large
one, the engine is sent on to the folder in which the runner has unpacked it.
"""

import base64
import re
from contextlib import suppress
from http.server import ThreadingHTTPServer
from typing import Any

from terrace_hcl.lock_files import REGISTRIES
from terrace_runner.client.server import Server
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.architecture import PLATFORM
from terrace_runner.engine.loopback import LoopbackHandler
from terrace_runner.engine.unpacked import Unpacked
from terrace_runner.errors import Failed
from terrace_runner.reporting.log import Log

PROVIDER = re.compile(r"[-.:\w]+/[-\w]+/[-\w]+", re.ASCII)
ADDRESS = re.compile(rf"/(?P<provider>{PROVIDER.pattern})/(?P<rest>.+)", re.ASCII)
OF_VERSION = re.compile(r"(?P<version>[-+.\w]+?)(\.(?P<kind>json|zip|checksums|signature)|/download/\w+/\w+)", re.ASCII)
# To name a host's provider service, the engine's settings must name all of its services. Only these hosts' are known.
AS_REGISTRIES = [host.rstrip("/") for host in REGISTRIES.values()]


class Front(ThreadingHTTPServer):
    timeout = 1

    def __init__(self, server: Server, folders: Folders, log: Log, unpacked: Unpacked, *, fresh: bool) -> None:
        """With `fresh`, no list of versions comes from the server's cache."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.terrace, self.folders, self.log, self._fresh = server, folders, log, fresh
        self.unpacked = unpacked
        self.problems: list[str] = []
        self._lists: dict[str, dict[str, Any]] = {}
        self._descriptions: dict[tuple[str, str, str], dict[str, Any]] = {}

    def versions(self, provider: str) -> dict[str, Any]:
        if provider not in self._lists:
            query = "?fresh" if self._fresh else ""
            listed = self.terrace.call("GET", f"providers/{provider}/index.json{query}")
            self._lists[provider] = listed
            # The network mirror protocol has no place for them.
            if provider.partition("/")[0] not in AS_REGISTRIES:
                for warning in listed.get("warnings", []):
                    self.log.write(f"The registry warns about {provider}: {warning}\n")
        return self._lists[provider]

    def look_again(self) -> bool:
        """Returns whether the sources have a version that the server's cached lists lacked."""
        if self._fresh:
            return False
        before, self._lists, self._fresh = self._lists, {}, True
        news = [self.versions(provider)["versions"].keys() - listed["versions"] for provider, listed in before.items()]
        return any(news)

    @property
    def outages(self) -> list[str]:
        return [outage for listed in self._lists.values() for outage in listed.get("outages", [])]

    def description(self, provider: str, version: str, platform: str = PLATFORM) -> dict[str, Any]:
        if (key := (provider, version, platform)) not in self._descriptions:
            self._descriptions[key] = self.terrace.call("GET", f"providers/{provider}/{version}/{platform}.json")
        return self._descriptions[key]

    def complete_lock(self) -> None:
        """Before each init, so that the engine can check an unpacked provider against a lock file from elsewhere."""
        for provider, version in self.unpacked.pinned():
            # The engine will ask for it too, and report the cause.
            with suppress(Failed):
                self.unpacked.complete_lock(provider, self.description(provider, version))

    @property
    def hashes(self) -> dict[tuple[str, str], list[str]]:
        """For every platform, by the provider and version of each package that the engine has asked for."""
        return {key[:2]: found["hashes"] for key, found in self._descriptions.items() if key[2] == PLATFORM}

    def handle_error(self, *_: object) -> None:
        """The engine hung up, and reports that itself."""


class Handler(LoopbackHandler):
    server: Front

    def do_GET(self) -> None:
        try:
            if address := ADDRESS.fullmatch(self.path):
                self._answer(address["provider"], address["rest"])
            else:
                self.send_error(404)
        except Failed as error:
            self.server.problems.append(str(error))
            self.server.log.write(f"{error}\n")
            # The engine would take a 404 for a provider that does not exist, and repeat the request after a 5xx.
            self.send_error(424, "The mirror failed, for the reason above")

    def _answer(self, provider: str, rest: str) -> None:
        if rest == "index.json":
            self.send_json({"versions": self.server.versions(provider)["versions"]})
        elif rest == "versions":
            listed = self.server.versions(provider)
            versions = [{"version": version} for version in listed["versions"]]
            self.send_json({"versions": versions, "warnings": listed.get("warnings", [])})
        elif asked := OF_VERSION.fullmatch(rest):
            self._answer_for_version(provider, asked["version"], asked["kind"])
        else:
            self.send_error(404)

    def _pass_on(self, provider: str, kind: str | None) -> None:
        """In either protocol, says that there is no such package here. The folder is the engine's last source."""
        if kind:
            self.server.log.write(f"- The mirror has checked {provider}, and the runner has unpacked it.\n")
            self.send_json({"archives": {}})
        else:
            self.send_error(404)

    def _answer_for_version(self, provider: str, version: str, kind: str | None) -> None:
        found, base = self.server.description(provider, version), f"/{provider}/{version}"
        if kind in (None, "json") and self.server.unpacked.give(provider, version, found):
            self._pass_on(provider, kind)
        elif kind == "zip":
            self.send_download(self.server.terrace, f"providers{base}/{PLATFORM}.zip", self.server.folders)
        elif kind == "json":
            self.send_json({"archives": {PLATFORM: {"url": f"{base}.zip", "hashes": [f"zh:{found['sha256']}"]}}})
        elif not (release := found["release"]):
            # The engine goes on to the network mirror.
            self.send_error(404)
        elif kind:
            self.send_bytes("application/octet-stream", base64.b64decode(release[kind]))
        else:
            system, _, architecture = PLATFORM.partition("_")
            self.send_json(
                {
                    "protocols": release["protocols"],
                    "os": system,
                    "arch": architecture,
                    "filename": release["filename"],
                    "shasum": found["sha256"],
                    "download_url": f"{base}.zip",
                    "shasums_url": f"{base}.checksums",
                    "shasums_signature_url": f"{base}.signature",
                    "signing_keys": {"gpg_public_keys": release["keys"]},
                }
            )
