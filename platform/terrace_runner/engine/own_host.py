"""Stands in for Terrace's public address on loopback, so that the engine needs neither that name, TLS nor a token.

It serves private modules in the registry protocol, and the few calls that `terraform_remote_state` makes.
"""

import re
import secrets
import threading
from http.server import ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

from terrace_protocol.calls import OutputsCall
from terrace_runner.client.server import Server
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.loopback import LoopbackHandler
from terrace_runner.errors import Failed
from terrace_runner.reporting.log import Log

MODULE = r"modules/(?P<module>[-\w]+/[-\w]+/[-\w]+)"
VERSION = r"(?P<version>[0-9][-+.%\w]*)"
JSON_API = "application/vnd.api+json"
# The oldest that the engines accept.
API_VERSION = "2.5"


class OwnHost(ThreadingHTTPServer):
    def __init__(self, server: Server, folders: Folders, log: Log) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.terrace, self.folders, self.log = server, folders, log
        # In the path, because the engines send no token for an archive, and the code's own token if it has one.
        self.key = secrets.token_hex(16)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.key}/"
        # Those that the engine has been told of, by the id that it was given.
        self.states: dict[str, bytes] = {}

    def start(self) -> dict[str, str]:
        """Returns the services. They last as long as the runner: a data source may be read during the apply."""
        threading.Thread(target=self.serve_forever, args=(3600,), daemon=True).start()
        return {"modules.v1": f"{self.url}modules/"} | dict.fromkeys(("tfe.v2", "tfe.v2.1"), f"{self.url}tfe/")

    def handle_error(self, *_: object) -> None:
        """The engine hung up, and reports that itself."""


class Handler(LoopbackHandler):
    server: OwnHost

    def do_GET(self) -> None:
        key, _, path = self.path.partition("?")[0].removeprefix("/").partition("/")
        if not secrets.compare_digest(key.encode(), self.server.key.encode()):
            self.send_error(404)
            return
        try:
            for pattern, answer in ROUTES.items():
                if found := re.fullmatch(pattern, path, re.ASCII):
                    answer(self, **found.groupdict())
                    return
            self._refuse_call()
        except Failed as error:
            if path.startswith("modules/"):
                self.server.log.write(f"{error}\n")
                self.send_error(404)
            else:
                self._refuse(str(error))

    def _refuse_call(self) -> None:
        self._refuse("In a run, Terrace serves only modules, and outputs for terraform_remote_state.")

    do_HEAD = do_GET
    do_POST = do_PUT = do_PATCH = do_DELETE = _refuse_call

    def versions(self, module: str) -> None:
        self.send_json(self.server.terrace.call("GET", f"modules/{module}/versions"))

    def location(self, **_: str) -> None:
        self.send_empty({"X-Terraform-Get": "./archive.tar.gz"})

    def archive(self, module: str, version: str) -> None:
        if self.command == "HEAD":
            self.send_empty({}, 200)
        else:
            self.send_download(self.server.terrace, f"modules/{module}/{version}.tar.gz", self.server.folders)

    def ping(self) -> None:
        self.send_empty({"TFP-API-Version": API_VERSION})

    def entitlements(self) -> None:
        self._send_resource("entitlement-sets", "org-run", {"operations": True, "state-storage": True})

    def workspace(self, organization: str, name: str) -> None:
        asked = OutputsCall(tenant=unquote(organization), workspace=unquote(name))
        found = self.server.terrace.call("POST", "outputs", asked)
        # First: the engine does not take another state's sensitive outputs for sensitive.
        self.server.log.redactor.add_given(found["secrets"])
        if found["warning"]:
            self.server.log.write(f"{found['warning']}\n")
        self.server.states[state := f"ws-{secrets.token_hex(8)}"] = found["state"].encode()
        self._send_resource("workspaces", state, {"name": asked["workspace"], "terraform-version": "latest"})

    def state_version(self, state: str) -> None:
        address = f"{self.server.url}tfe/states/{state}"
        self._send_resource("state-versions", state, {"hosted-state-download-url": address, "serial": 1})

    def state(self, state: str) -> None:
        if state not in self.server.states:
            raise Failed("Ask for the workspace by its name first.")
        self.send_bytes("application/json", self.server.states[state])

    def _send_resource(self, kind: str, name: str, attributes: dict[str, Any]) -> None:
        self.send_json({"data": {"type": kind, "id": name, "attributes": attributes}}, JSON_API)

    def _refuse(self, reason: str) -> None:
        """After a 404 the engine would try to create the workspace, and not show the reason."""
        self.send_json({"errors": [{"status": "422", "title": reason}]}, JSON_API, 422)


ROUTES: dict[str, Any] = {
    f"{MODULE}/versions": Handler.versions,
    f"{MODULE}/{VERSION}/download": Handler.location,
    rf"{MODULE}/{VERSION}/archive\.tar\.gz": Handler.archive,
    "tfe/ping": Handler.ping,
    "tfe/organizations/[^/]+/entitlement-set": Handler.entitlements,
    "tfe/organizations/(?P<organization>[^/]+)/workspaces/(?P<name>[^/]+)": Handler.workspace,
    r"tfe/workspaces/(?P<state>[-\w]+)/current-state-version": Handler.state_version,
    r"tfe/states/(?P<state>[-\w]+)": Handler.state,
}
