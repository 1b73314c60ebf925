"""Outside services on loopback, written from their protocols' documentation: git, registries, releases and a proxy."""

import asyncio
import base64
import hashlib
import io
import json
import os
import select
import shlex
import socket
import ssl
import subprocess
import threading
import zipfile
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import asyncssh
import trustme

from terrace_cli import programs
from terrace_runner.engine.architecture import PLATFORM
from tests.support.modules import Repository
from tests.support.signing import publisher

OTHER_PLATFORM = "linux_arm64" if PLATFORM == "linux_amd64" else "linux_amd64"
PROVIDERS = {"random": "3.7.2", "tls": "4.1.0", "local": "2.5.3"}
# Not among those: it is large, and needs a cluster.
KUBERNETES_PROVIDER = "3.1.0"


def zipped(files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            packed.writestr(entry, content)
    return archive.getvalue()


def provider_folder(name, version=None):
    """A real provider, unpacked as in a filesystem mirror."""
    package = programs.Program(f"The {name} provider", f"terraform-provider-{name}", version or PROVIDERS[name], "", "")
    return programs.installed(package, "plugins")


def provider_package(name, version=None):
    (program,) = provider_folder(name, version).rglob(f"{PLATFORM}/terraform-provider-*")
    return zipped({f"terraform-provider-{name}": program.read_bytes()})


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, content=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)


class Loopback(ThreadingHTTPServer):
    request_queue_size = 64

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Some tests hang up, or distrust the certificate, on purpose."""


class WebHandler(Quiet):
    def do_GET(self):
        host, (path, _, query) = self.server, self.path.partition("?")
        host.requests[path] += 1
        host.logins.add(login := self.headers.get("Authorization", ""))
        if host.failures.get(path):
            status, headers = host.failures[path].pop(0)
            self.answer(status, **headers)
        elif path.startswith("/git/private") and login not in (host.login, *host.more_logins):
            self.answer(401, WWW_Authenticate='Basic realm="git"')
        elif path.startswith("/modules/") and login != f"Bearer {host.token}":
            self.answer(401)
        elif path in host.redirects:
            self.answer(301, Location=f"{host.redirects[path]}?{query}")
        elif query == "service=git-receive-pack":
            self.answer(200 if host.takes_pushes else 403, Content_Type="application/x-git-receive-pack-advertisement")
        elif "/info/lfs/" in path:
            self.lfs(*path.split("/info/lfs/"))
        elif path.startswith("/git/"):
            self.git(path.removeprefix("/git"), query)
        elif path.startswith("/api/"):
            self.api(path, query)
        elif path in host.downloads:
            self.answer(204, X_Terraform_Get=host.downloads[path])
        elif isinstance(content := host.files.get(path), dict):
            self.answer(200, json.dumps(content).encode(), Content_Type="application/json")
        else:
            self.answer(404 if content is None else 200, content or b"")

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_GET

    def api(self, path, query):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for root, service in self.server.apis.items():
            if f"{path}/".startswith(root):
                status, content, headers = service.answer(self, path[len(root) :], query, body)
                return self.answer(status, b"" if status == 304 else json.dumps(content).encode(), **headers)
        return self.answer(404)

    def lfs(self, repository, path):
        """The batch API and its basic transfer, for downloads."""
        stored = {file.name: file for file in (self.server.root / repository[5:] / ".git/lfs/objects").glob("*/*/*")}
        if path != "objects/batch":
            return self.answer(200, stored[path].read_bytes())
        objects = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
        for item in objects:
            link = {"href": f"{self.server.url}{repository}/info/lfs/{item['oid']}"}
            link["header"] = {"Authorization": self.headers.get("Authorization", "")}
            missing = {"error": {"code": 404, "message": "No such object"}}
            item |= {"actions": {"download": link}} if item["oid"] in stored else missing
        content = json.dumps({"objects": objects}).encode()
        return self.answer(200, content, Content_Type="application/vnd.git-lfs+json")

    def git(self, path, query):
        headers = {
            "CONTENT_TYPE": "Content-Type",
            "HTTP_CONTENT_ENCODING": "Content-Encoding",
            "GIT_PROTOCOL": "Git-Protocol",
        }
        env = {name: self.headers.get(header, "") for name, header in headers.items()} | {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        head, _, content = subprocess.run(
            ["git", "http-backend"], input=body, env=env, capture_output=True
        ).stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(fields.pop("Status", "200")[:3]), content, **fields)


class WebHost(Loopback):
    """Repositories whose name begins with `private`, and the module registry, need the token."""

    def __init__(self, root, port=0, tls=True, name="127.0.0.1"):
        super().__init__(("127.0.0.1", port), WebHandler)
        self.root, self.token, self.requests, self.logins, self.downloads = (
            root,
            "marker-to/ken@1",
            Counter(),
            set(),
            {},
        )
        self.apis, self.redirects, self.more_logins, self.takes_pushes = {}, {}, set(), False
        # By path, the statuses and headers of the next answers.
        self.failures = {}
        self.login = f"Basic {base64.b64encode(f'git:{self.token}'.encode()).decode()}"
        self.files = {"/.well-known/terraform.json": {"modules.v1": "/modules/", "providers.v1": "/providers/"}}
        self.host = f"{name}:{self.server_port}"
        self.url, self.ca_file = f"http{'s' * tls}://{self.host}", root / "ca.pem"
        if tls:
            self.ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.ca.issue_cert(name, "localhost", "*.corp.test").configure_cert(context)
            self.ca.cert_pem.write_to_path(self.ca_file)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def repository(self, name, files):
        repository = Repository(self.root / f"{name}.git")
        repository.url, repository.head = f"{self.url}/git/{name}.git", repository.commit(files)
        return repository

    def add_module(self, address, versions):
        self.files[f"/modules/{address}/versions"] = {
            "modules": [{"versions": [{"version": item} for item in versions]}]
        }
        for version, files in versions.items():
            self.files[f"/packages/{address}/{version}.zip"] = zipped(files)
            self.downloads[f"/modules/{address}/{version}/download"] = f"/packages/{address}/{version}.zip"

    def add_provider(self, address, version, package, others=None):
        """`others` has the packages of further platforms."""
        listed = self.files.setdefault(f"/providers/{address}/versions", {"versions": []})
        listed["versions"].append({"version": version})
        base, sums = f"/packages/{address}/{version}", ""
        for platform, content in {PLATFORM: package, **(others or {})}.items():
            name = f"terraform-provider-{address.partition('/')[2]}_{version}_{platform}.zip"
            self.files[f"{base}/{name}"] = content
            self.files[f"/providers/{address}/{version}/download/{platform.replace('_', '/')}"] = release = {
                **dict(zip(("os", "arch"), platform.split("_"), strict=True)),
                "filename": name,
                "download_url": f"{base}/{name}",
                "shasum": hashlib.sha256(content).hexdigest(),
                "shasums_url": f"{base}/SHA256SUMS",
                "shasums_signature_url": f"{base}/SHA256SUMS.sig",
                "signing_keys": {"gpg_public_keys": [{"ascii_armor": publisher().key}]},
            }
            sums += f"{release['shasum']}  {name}\n"
        self._add_signed(f"{base}/SHA256SUMS", sums, ".sig")
        return self.release_of(address, version)["download_url"]

    def release_of(self, address, version):
        return self.files[f"/providers/{address}/{version}/download/{PLATFORM.replace('_', '/')}"]

    def add_release(self, engine, version, program, sha256=None):
        folder, archive = f"/{engine}/{'v' * (engine == 'tofu')}{version}", zipped({engine: program})
        name = f"{engine}_{version}_{PLATFORM}.zip"
        self.files.setdefault(f"/{engine}/index.json", {"versions": {}})["versions"][version] = {}
        self.files[f"{folder}/{name}"] = archive
        sums = f"{'0' * 64}  {engine}_{version}_other.zip\n{sha256 or hashlib.sha256(archive).hexdigest()}  {name}\n"
        self._add_signed(f"{folder}/{engine}_{version}_SHA256SUMS", sums, ".gpgsig" if engine == "tofu" else ".sig")
        self.files["/key.asc"] = publisher().key.encode()
        return f"{folder}/{name}"

    def _add_signed(self, path, text, suffix):
        self.files[path], self.files[path + suffix] = text.encode(), publisher().sign(text.encode())


def releases_at(url, engine):
    """The source that names a web host's releases, and the key that signs them."""
    return f"{url}/{engine}#key={url}/key.asc"


class ProxyHandler(Quiet):
    def do_CONNECT(self):
        if not self.path.endswith(".corp.test:443"):
            return self.answer(403)
        self.server.tunnels.add(self.path)
        with socket.create_connection(("127.0.0.1", self.server.target)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([self.connection, far], [], [])[0][0]).recv(65536):
                (far if ready is self.connection else self.connection).sendall(data)
        return None


class Proxy(Loopback):
    """The only way to *.corp.test, which is the one web host."""

    def __init__(self, host):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.target, self.tunnels = host.server_port, set()


class SshHost:
    """Serves the repositories below `root` to the holder of `key`, and sends them to `web` for Git LFS."""

    def __init__(self, root, web=None):
        self.web = web
        self.root, self._host_key = root, asyncssh.generate_private_key("ssh-ed25519")
        self._user_key = asyncssh.generate_private_key("ssh-ed25519")
        self.key = self._user_key.export_private_key().decode()

    def known_hosts(self, name="127.0.0.1"):
        return f"[{name}]:{self.port} {self._host_key.export_public_key().decode()}"

    @contextmanager
    def running(self, port=0):
        async def listen():
            allowed = asyncssh.import_authorized_keys(self._user_key.export_public_key().decode())
            options = {"server_host_keys": [self._host_key], "authorized_client_keys": allowed, "encoding": None}
            return await asyncssh.listen(
                "127.0.0.1", port, process_factory=self._upload_pack, reuse_address=True, **options
            )

        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        server = asyncio.run_coroutine_threadsafe(listen(), loop).result()
        self.port = server.get_port()
        try:
            yield self
        finally:
            loop.call_soon_threadsafe(server.close)
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()

    async def _upload_pack(self, session):
        program, name, *_ = shlex.split(session.command)
        if program == "git-lfs-authenticate":
            link = {
                "href": f"{self.web.url}/git/{name.strip('/')}/info/lfs",
                "header": {"Authorization": self.web.login},
            }
            session.stdout.write(json.dumps(link).encode())
        if program != "git-upload-pack":
            session.exit(0 if program == "git-lfs-authenticate" else 127)
            return
        path = self.root / name.lstrip("/")
        git = await asyncio.create_subprocess_exec(
            "git", "upload-pack", path, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        requests = asyncio.create_task(relay(session.stdin, git.stdin))
        await relay(git.stdout, session.stdout)
        session.exit(await git.wait())
        requests.cancel()


async def relay(source, target):
    while data := await source.read(65536):
        target.write(data)
    target.write_eof()
