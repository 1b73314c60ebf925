"""An unchanged `tofu` or `terraform` on someone's laptop."""

import json
import os
import secrets
import ssl
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import trustme

from terrace_cli import programs
from tests.support.relay import Relay
from tests.support.waiting import eventually

ENGINES = {
    "tofu": programs.ENGINE,
    "terraform-1.5": programs.Program("Terraform", "terraform", "1.5.7", "terraform", "TERRACE_TEST_TERRAFORM"),
    "terraform-1.15": programs.Program("Terraform", "terraform", "1.15", "terraform", "TERRACE_TEST_TERRAFORM"),
}


def member(tenant, role):
    """A new person's name and token."""
    name = f"{role}-{secrets.token_hex(3)}"
    tenant.api.call("POST", "users/", {"username": name})
    tenant.api.call("POST", f"{tenant.path}members/", {"username": name, "role": role})
    return name, tenant.api.call("POST", f"users/{name}/tokens/", {"name": "laptop"})["token"]


class Laptop:
    def __init__(self, engine, home, host, ca_file):
        self.program, self.home, self.host, self.folder = programs.obtain(ENGINES[engine]), home, host, home / "code"
        self.folder.mkdir(parents=True)
        (home / ".terraform.d").mkdir()
        self.credentials = home / ".terraform.d/credentials.tfrc.json"
        self.env = {"HOME": str(home), "PATH": os.defpath, "SSL_CERT_FILE": str(ca_file), "CHECKPOINT_DISABLE": "1"}
        self.env["TF_CLI_ARGS"] = "-no-color"

    def use(self, token):
        self.credentials.write_text(json.dumps({"credentials": {self.host: {"token": token}}}))

    def connect(self, block, tenant, workspaces='name = "app"'):
        kind = "cloud" if block == "cloud" else 'backend "remote"'
        settings = f'hostname = "{self.host}"\norganization = "{tenant}"\nworkspaces {{\n{workspaces}\n}}'
        self.write("backend.tf", f"terraform {{\n{kind} {{\n{settings}\n}}\n}}\n")

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def __call__(self, *arguments, typed="", expect=0, **env):
        with self.started(*arguments, **env) as command:
            command.type(typed)
            return command.ends(expect)

    @contextmanager
    def started(self, *arguments, **env):
        with (
            tempfile.NamedTemporaryFile() as output,
            subprocess.Popen(
                [self.program, *arguments],
                cwd=self.folder,
                env=self.env | env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            ) as process,
        ):
            try:
                yield Command(process, Path(output.name))
            finally:
                process.kill()


class Command:
    def __init__(self, process, output):
        self.process, self.output = process, output

    @property
    def printed(self):
        return self.output.read_text()

    def prints(self, words):
        eventually(lambda: words in self.printed or self.process.poll() is not None, seconds=200)
        assert words in self.printed, self.printed

    def type(self, text):
        if text:
            self.process.stdin.write(text.encode())
            self.process.stdin.flush()

    def ends(self, code=0):
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(300)
        assert self.process.returncode == code, self.printed
        return self.printed


@contextmanager
def behind_tls(port, ca_file):
    """Gives the host of a proxy on loopback that ends TLS, as an Ingress does."""
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(ca_file)
    with Relay(port, tls=context) as relay:
        yield f"127.0.0.1:{relay.port}"
