"""HCP Terraform on loopback, written from its API documentation. Its blob store is another host, as the real one is."""

import io
import json
import re
import secrets
import tarfile
import time
from contextlib import ExitStack
from urllib.parse import parse_qsl

from tests.support.hosts import Quiet, WebHost
from tests.support.modules import state_of

ORGANIZATION = "Acme_Corp"
RESET_SECONDS = 0.06


def resource(kind, attributes, **relationships):
    related = {name.replace("_", "-"): {"data": data} for name, data in relationships.items()}
    return {"id": f"{kind}-{secrets.token_hex(8)}", "type": kind, "attributes": attributes, "relationships": related}


def link(row):
    return {"id": row["id"], "type": row["type"]}


def variable(key, value=None, category="terraform", **more):
    """Without a value, it is sensitive."""
    attributes = {"key": key, "value": value, "category": category, "sensitive": value is None}
    return resource("vars", attributes | {"hcl": False, "description": None} | more)


def env(**values):
    return [variable(key, value, "env") for key, value in values.items()]


def archive(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as tar:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


class Handler(Quiet):
    def do_GET(self):
        hcp, (path, _, query) = self.server.hcp, self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path == "/.well-known/terraform.json":
            return self.document(200, {"tfe.v2": "/api/v2/", "modules.v1": "/api/registry/v1/modules/"})
        if self.headers.get("Authorization") != f"Bearer {hcp.token}":
            return self.error(401)
        if hcp.is_limited():
            return self.error(429, X_RateLimit_Limit=30, X_RateLimit_Remaining=0, X_RateLimit_Reset=RESET_SECONDS)
        hcp.calls.append((self.command, path := path.removeprefix("/api/v2/")))
        if path in hcp.failing:
            return self.error(hcp.failing[path])
        if self.command != "GET":
            found = re.fullmatch("workspaces/(.+)/actions/lock", path)
            return self.lock(hcp.documents[f"workspaces/{found[1]}"], json.loads(body)) if found else self.error(404)
        if path in hcp.redirects:
            return self.answer(302, Location=hcp.redirects[path])
        if path in hcp.module_links:
            return self.answer(204, X_Terraform_Get=hcp.module_links[path])
        query = dict(parse_qsl(query))
        if path.endswith("/run-triggers") and query.get("filter[run-trigger][type]") != "inbound":
            return self.error(400)
        if (found := hcp.read(path)) is None:
            return self.error(404)
        is_paged = isinstance(found, list) and not path.endswith("/vars")
        return self.document(200, hcp.page(found, query) if is_paged else {"data": found})

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def lock(self, workspace, body):
        if workspace["attributes"]["locked"]:
            return self.error(409)
        self.server.hcp.before_lock(workspace)
        workspace["attributes"] |= {"locked": True, "locked-reason": body["reason"]}
        return self.document(200, {"data": workspace})

    def error(self, status, **headers):
        self.document(status, {"errors": [{"status": str(status), "title": self.responses[status][0]}]}, **headers)

    def document(self, status, content, **headers):
        self.answer(status, json.dumps(content).encode(), Content_Type="application/vnd.api+json", **headers)


class Hcp(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.api, self.blobs = (self.host_in(folder / name) for name in ("api", "blobs"))
        self.api.RequestHandlerClass, self.api.hcp, self.host = Handler, self, self.api.host
        self.ca_file = folder / "hcp-ca.pem"
        self.ca_file.write_bytes(self.api.ca_file.read_bytes() + self.blobs.ca_file.read_bytes())
        self.token, self.root = "marker.atlasv1.token", f"organizations/{ORGANIZATION}"
        self.calls, self.failing, self.redirects, self.module_links = [], {}, {}, {}
        self.largest_page, self.limit_every, self.limited, self.too_early, self.resets_at = 100, 0, 0, 0, 0
        self.before_lock = lambda _: None
        self.documents = {self.root: resource("organizations", {"name": ORGANIZATION})}
        for name in ("workspaces", "varsets", "projects", "registry-modules", "policy-sets", "tasks", "teams"):
            self.documents[f"{self.root}/{name}"] = []
        self.default_project = self.add("projects", name="Default Project")

    def host_in(self, folder):
        folder.mkdir()
        host = WebHost(folder)
        # Its shutdown waits for the next poll.
        host.serve_forever = lambda: WebHost.serve_forever(host, 0.02)
        return self.enter_context(host)

    def is_limited(self):
        if time.monotonic() < self.resets_at:
            self.too_early += 1
            return True
        if self.limit_every and len(self.calls) // self.limit_every > self.limited:
            self.limited, self.resets_at = self.limited + 1, time.monotonic() + RESET_SECONDS
            return True
        return False

    def page(self, rows, query):
        number, size = int(query.get("page[number]", 1)), min(int(query.get("page[size]", 20)), self.largest_page)
        following = number + 1 if number * size < len(rows) else None
        pagination = {"current-page": number, "next-page": following, "total-count": len(rows)}
        return {"data": rows[(number - 1) * size : number * size], "meta": {"pagination": pagination}}

    def read(self, path):
        if not (found := re.fullmatch("(workspaces/.+)/varsets", path)):
            return self.documents.get(path)
        workspace = self.documents[found[1]]
        return [
            row
            for row in self.documents[f"{self.root}/varsets"]
            if row["attributes"]["global"]
            or link(workspace) in row["relationships"]["workspaces"]["data"]
            or workspace["relationships"]["project"]["data"] in row["relationships"]["projects"]["data"]
        ]

    def add(self, kind, relationships=None, **attributes):
        row = resource(kind, {name.strip("_").replace("_", "-"): item for name, item in attributes.items()})
        row["relationships"] = {name: {"data": data} for name, data in (relationships or {}).items()}
        self.documents[f"{self.root}/{kind}"].append(row)
        return row

    def blob(self, content):
        self.blobs.files[path := f"/v1/object/marker-{secrets.token_hex(8)}"] = content
        return self.blobs.url + path

    def workspace(self, name, *variables, project=None, code=None, after=(), tags=None, **attributes):
        defaults = {"terraform_version": "1.5.7", "execution_mode": "remote", "locked": False, "locked_reason": None}
        relationships = {"project": link(project or self.default_project)}
        if code:
            relationships["current-configuration-version"] = link(version := resource("configuration-versions", {}))
            self.redirects[f"configuration-versions/{version['id']}/download"] = self.blob(archive(code))
        row = self.add("workspaces", relationships, name=name, **defaults | attributes)
        triggers = [
            resource("run-triggers", {"sourceable-name": source["attributes"]["name"]}, sourceable=link(source))
            for source in after
        ]
        bindings = [resource("effective-tag-bindings", {"key": key, "value": tags[key]}) for key in tags or {}]
        below = {"": row, "/vars": list(variables), "/run-triggers": triggers, "/effective-tag-bindings": bindings}
        self.documents |= {f"workspaces/{row['id']}{path}": content for path, content in below.items()}
        return row

    def variables_of(self, workspace):
        return self.documents[f"workspaces/{workspace['id']}/vars"]

    def variable_set(self, name, *variables, workspaces=(), projects=(), owner=None, **attributes):
        relationships = {"workspaces": list(map(link, workspaces)), "projects": list(map(link, projects))}
        relationships["parent"] = link(owner or self.documents[self.root])
        row = self.add("varsets", relationships, name=name, **{"global_": False, "priority": False} | attributes)
        self.documents[f"varsets/{row['id']}/relationships/vars"] = list(variables)
        return row

    def state(self, workspace, serial, value="", version="1.5.7"):
        """Of one `terraform_data.seen`, whose input is the value. Returns the path of its download."""
        typed = {"value": value, "type": "string"}
        content = state_of(
            serial, seen={"id": "made-in-hcp", "input": typed, "output": typed, "triggers_replace": None}
        )
        row = resource("state-versions", {"serial": serial, "terraform-version": version})
        path = f"/api/state-versions/{row['id']}/hosted_state"
        row["attributes"]["hosted-state-download-url"] = self.api.url + path
        self.redirects[path] = self.blob(json.dumps(json.loads(content) | {"terraform_version": version}).encode())
        self.documents[f"workspaces/{workspace['id']}/current-state-version"] = row
        workspace["relationships"]["current-state-version"] = {"data": link(row)}
        return path

    def module(self, name, provider, versions):
        statuses = [{"version": version, "status": "ok"} for version in versions]
        statuses.append({"version": "9.9.9", "status": "reg_ingress_failed"})
        common = {"provider": provider, "version_statuses": statuses}
        self.add("registry-modules", name=name, namespace=ORGANIZATION, registry_name="private", **common)
        self.add("registry-modules", name="recommended", namespace="others", registry_name="public", **common)
        for version, files in versions.items():
            path = f"/api/registry/v1/modules/{ORGANIZATION}/{name}/{provider}/{version}/download"
            self.module_links[path] = self.blob(archive(files))
