"""A real Gitea on loopback, over HTTPS, and what people do in it."""

import hashlib
import os
import secrets
import ssl
import subprocess
from contextlib import contextmanager
from functools import cache

import httpx

from terrace_cli import programs
from tests.support.modules import Repository
from tests.support.waiting import eventually, free_port, listens

GITEA = programs.Program("Gitea", "gitea", "1.25", "gitea", "TERRACE_TEST_GITEA")
PASSWORD = "marker-password"
# Lists have pages of two, so that a few pull requests need several.
SETTINGS = """
WORK_PATH = {folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
PROTOCOL = https
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = https://127.0.0.1:{port}/
LOCAL_ROOT_URL = https://127.0.0.1:{port}/
CERT_FILE = {folder}/tls.pem
KEY_FILE = {folder}/tls.pem
DISABLE_SSH = true
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 2
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class GiteaServer:
    """`owner` owns the repositories, and `stranger` can only read them."""

    def __init__(self, folder, host):
        """It has a certificate from the web host's CA."""
        self.folder, self.port, self.ca_file = folder, free_port(), host.ca_file
        self.host, self.url = f"127.0.0.1:{self.port}", f"https://127.0.0.1:{self.port}"
        host.ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        (folder / "app.ini").write_text(SETTINGS.format(folder=folder, port=self.port))
        trust = ssl.create_default_context(cafile=self.ca_file)
        self.http = httpx.Client(base_url=f"{self.url}/api/v1/", verify=trust, timeout=90, trust_env=False)
        self.token = cache(self._new_token)

    @contextmanager
    def running(self):
        argv = [programs.obtain(GITEA), "--config", self.folder / "app.ini"]
        options = {"cwd": self.folder, "env": {"PATH": os.environ["PATH"], "HOME": str(self.folder), "USER": "git"}}
        with (self.folder / "log").open("w") as log, self.http:
            options |= {"stdout": log, "stderr": log}
            with subprocess.Popen([*argv, "web"], **options) as process:
                try:
                    eventually(lambda: listens(self.port) or process.poll() is not None)
                    assert process.poll() is None, (self.folder / "log").read_text()
                    for user in ("owner", "stranger"):
                        account = [f"--username={user}", f"--email={user}@example.com", f"--password={PASSWORD}"]
                        create = [*argv, "admin", "user", "create", *account, "--must-change-password=false"]
                        subprocess.run(create, check=True, **options)
                    yield self
                finally:
                    process.kill()

    def _new_token(self, *scopes, user="owner"):
        body = {"name": secrets.token_hex(4), "scopes": scopes}
        return (
            self.http.post(f"users/{user}/tokens", json=body, auth=(user, PASSWORD)).raise_for_status().json()["sha1"]
        )

    def call(self, method, path, body=None, user="owner"):
        headers = {"Authorization": f"Bearer {self.token('all', user=user)}"}
        answer = self.http.request(method, path, json=body, headers=headers)
        assert answer.is_success, answer.text
        return answer.json() if answer.content else None

    @property
    def credential(self):
        """With the scopes that the manual names."""
        tokens = {"token": self.token("read:repository"), "reportToken": self.token("write:repository", "write:issue")}
        return {"host": self.host, **tokens}


class GiteaRepository:
    """A private repository, and a clone of it to work in."""

    def __init__(self, server, files):
        self.server, self.name = server, f"r{secrets.token_hex(4)}"
        self.project, self.clone = f"owner/{self.name}", Repository(server.folder / self.name)
        self.about = server.call("POST", "user/repos", {"name": self.name, "private": True, "default_branch": "main"})
        self.url = self.about["clone_url"]
        self.clone.commit(files)
        self.upload("main")

    def call(self, method, path, body=None, user="owner"):
        return self.server.call(method, f"repos/{self.project}/{path}", body, user)

    def upload(self, refspec, user="owner", into=None):
        url = f"https://{user}:{self.server.token('all', user=user)}@{self.server.host}/{into or user}/{self.name}.git"
        self.clone.git("push", "--quiet", "--force", url, refspec, GIT_SSL_CAINFO=str(self.server.ca_file))

    def lfs(self, name, text):
        """Uploads the text, and returns the files to commit for it."""
        oid, login = hashlib.sha256(text.encode()).hexdigest(), ("owner", self.server.token("all", user="owner"))
        self.server.http.put(
            f"{self.url}/info/lfs/objects/{oid}/{len(text)}", content=text, auth=login
        ).raise_for_status()
        return self.clone.in_lfs(name, text)

    def push(self, files, branch="main", *, start=None, user="owner"):
        """With `start`, the branch begins anew from there. A stranger pushes to their fork."""
        self.clone.git("checkout", "--quiet", *(["-B", branch, start] if start else [branch]))
        commit = self.clone.commit(files)
        self.upload(branch, user)
        return commit

    def fork(self):
        self.call("PUT", "collaborators/stranger", {"permission": "read"})
        self.call("POST", "forks", {}, user="stranger")

    def open(self, branch, user="owner"):
        head = branch if user == "owner" else f"{user}:{branch}"
        return self.call("POST", "pulls", {"head": head, "base": "main", "title": "A change"}, user)

    def merge(self, number, how):
        """Gitea refuses while it checks for conflicts."""
        headers, body = {"Authorization": f"Bearer {self.server.token('all', user='owner')}"}, {"Do": how}
        path, body["delete_branch_after_merge"] = f"repos/{self.project}/pulls/{number}/merge", True
        eventually(lambda: self.server.http.post(path, json=body, headers=headers).is_success)

    def add_webhook(self, webhook):
        config = {"url": webhook["url"], "secret": webhook["secret"], "content_type": "json"}
        events = ["push", "pull_request", "pull_request_sync", "pull_request_comment"]
        return self.call("POST", "hooks", {"type": "gitea", "active": True, "config": config, "events": events})

    def status(self, commit, workspace):
        """The newest, as its state and description."""
        statuses = self.call("GET", f"commits/{commit}/status")["statuses"] or []
        found = (item for item in statuses if item["context"].endswith(f"/{workspace}"))
        return next((f"{item['status']}: {item['description']}" for item in found), "")

    def said(self, number):
        return [comment["body"] for comment in self.call("GET", f"issues/{number}/comments")]
