"""Enough of the Kubernetes API, on loopback, to read, write, list and watch objects. tests/cluster has the real one."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from terrace.cluster import client
from terrace.core.schema import merge_patch

KINDS = {"secrets": "Secret", "configmaps": "ConfigMap", "tenants": "Tenant", "terraforms": "Terraform"}


class ApiServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        # By namespace, plural and name.
        self.objects, self.requests, self.failing, self.version = {}, [], {}, 0
        self.after_read = lambda name: None
        # Each change as (version, namespace, plural, event), and how many objects all lists have held.
        self.changes, self.listed = [], 0

    def put(self, plural, name, namespace="terrace-acme", metadata=None, **body):
        self.version += 1
        uid = self.objects.get((namespace, plural, name), {}).get("metadata", {}).get("uid") or str(uuid.uuid4())
        own = {"name": name, "uid": uid, "resourceVersion": str(self.version)}
        own |= {"namespace": namespace} if namespace else {}
        stored = {**body, "kind": KINDS.get(plural, plural), "metadata": {"generation": 1} | (metadata or {}) | own}
        self.objects[namespace, plural, name] = stored
        self.changes.append((self.version, namespace, plural, {"type": "MODIFIED", "object": stored}))
        return stored

    def delete(self, plural, name, namespace="terrace-acme"):
        if found := self.objects.pop((namespace, plural, name), None):
            self.version += 1
            last = {**found, "metadata": found["metadata"] | {"resourceVersion": str(self.version)}}
            self.changes.append((self.version, namespace, plural, {"type": "DELETED", "object": last}))

    @contextmanager
    def running(self, folder):
        """Yields the path of its kubeconfig."""
        config = {
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "current-context": "it",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        # The process keeps one client, which would still call another test's server.
        client.connect.cache_clear()
        with self:
            try:
                yield str(folder / "kubeconfig")
            finally:
                self.shutdown()
                client.connect.cache_clear()


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        api, address = self.server, urlsplit(self.path)
        # A custom resource without a namespace has an empty one here.
        path = address.path.partition("/namespaces/")[2] or address.path.partition("/v1alpha1")[2]
        namespace, plural, name = [*path.split("/"), "", ""][:3]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
        api.requests.append((self.command, plural, name))
        found, query = api.objects.get((namespace, plural, name)), parse_qs(address.query)
        if status := api.failing.get(plural) or api.failing.get((self.command, plural)):
            self.answer(status, {"message": "the server is unwell"})
        elif self.command in ("POST", "PUT"):
            self.answer(200, api.put(plural, body["metadata"]["name"], namespace, **body))
        elif self.command == "PATCH" and found:
            self.answer(200, api.put(plural, name, namespace, **merge_patch(found, body)))
        elif "watch" in query:
            # It ends at once, with what has changed.
            since = int(query["resourceVersion"][0])
            events = [event for at, *where, event in api.changes if at > since and where == [namespace, plural]]
            self.answer(200, *(event for event in events if _is_selected(event["object"], query)))
        elif not name:
            items = [item for key, item in api.objects.items() if key[:2] == (namespace, plural)]
            items = [item for item in items if _is_selected(item, query)]
            api.listed += len(items)
            self.answer(200, {"metadata": {"resourceVersion": str(api.version)}, "items": items})
        else:
            if self.command == "DELETE":
                api.delete(plural, name, namespace)
            api.after_read(name)
            self.answer(200 if found else 404, found or {"message": "not found"})

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def answer(self, status, *lines):
        data = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _is_selected(item, query):
    """By labels, and by phases to leave out."""
    terms = [term for selector in query.get("labelSelector", []) for term in selector.split(",")]
    has_label = all(_matches(item["metadata"].get("labels", {}), term) for term in terms)
    phase = item.get("status", {}).get("phase")
    return has_label and f"status.phase!={phase}" not in query.get("fieldSelector", [""])[0].split(",")


def _matches(labels, term):
    name, equals, value = term.partition("=")
    if name.endswith("!"):
        return labels.get(name[:-1]) != value
    return labels.get(name) == value if equals else name in labels
