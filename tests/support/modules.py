"""Root modules and repositories for the real engine. None needs a provider from a registry."""

import hashlib
import json
import os
import subprocess

GREETING = """
variable "name" { default = "world" }
resource "terraform_data" "greeting" { input = "hello ${var.name}" }
output "greeting" { value = terraform_data.greeting.output }
"""


def running(command):
    """One resource that finishes at once, then one whose creation runs a shell command."""
    return f"""
resource "terraform_data" "first" {{}}
resource "terraform_data" "second" {{
  depends_on = [terraform_data.first]
  provisioner "local-exec" {{ command = {json.dumps(command)} }}
}}
output "done" {{ value = "yes" }}
"""


def waiting_for(gate):
    """Its apply prints `at-the-gate`, and goes on when the file exists."""
    return running(f"printf 'at-the-%s\\n' gate; until [ -e {gate} ]; do sleep 0.1; done; printf 'went-%s\\n' through")


def filling_the_disk(command, made):
    """Runs the command, then makes 20 resources that hold a secret. Each adds a line to the file `made`."""
    return f"""
resource "terraform_data" "filler" {{
  provisioner "local-exec" {{ command = {json.dumps(f"{command}; true")} }}
}}
resource "terraform_data" "server" {{
  count = 20
  input = sensitive("GENERATED-${{terraform_data.filler.id}}")
  provisioner "local-exec" {{ command = "echo made >>{made}" }}
}}
"""


def state_of(serial, outputs=None, **attributes):
    """Each keyword is a resource's name and its attributes. `_marks` names the sensitive ones."""
    state = json.loads(state_file(serial, resources=len(attributes), outputs=outputs))
    for resource, (name, values) in zip(state["resources"], attributes.items(), strict=True):
        values = dict(values)
        marks = [[{"type": "get_attr", "value": mark}] for mark in values.pop("_marks", [])]
        resource |= {"name": name, "instances": [{"attributes": values, "sensitive_attributes": marks}]}
    return json.dumps(state).encode()


def state_file(serial=1, lineage="first", resources=0, outputs=None):
    resource = {"mode": "managed", "type": "terraform_data", "provider": 'provider["terraform.io/builtin/terraform"]'}
    state = {
        "version": 4,
        "serial": serial,
        "lineage": lineage,
        "outputs": outputs or {},
        "resources": [{**resource, "name": f"r{n}", "instances": [{"attributes": {}}]} for n in range(resources)],
    }
    return json.dumps(state).encode()


class Repository:
    def __init__(self, path):
        self.path, self.url = path, f"file://{path}"
        path.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments, **more_env):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **more_env}
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.path, env=env, text=True).strip()

    def in_lfs(self, name, text):
        """Stores the text, and returns the files to commit for it."""
        oid = hashlib.sha256(text.encode()).hexdigest()
        stored = self.path / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid
        stored.parent.mkdir(parents=True)
        stored.write_text(text)
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(text)}\n"
        return {".gitattributes": f"{name} filter=lfs -text\n", name: pointer}

    def commit(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Change")
        return self.git("rev-parse", "HEAD")
