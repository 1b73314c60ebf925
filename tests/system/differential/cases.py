"""Reads corpus/, where each file is a root module and the edits that follow: see docs/contributing/testing.md."""

import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import yaml

REGISTRIES = {"tofu": "registry.opentofu.org", "terraform": "registry.terraform.io"}


@dataclass
class Step:
    edit: str
    files: dict = field(default_factory=dict)
    variables: dict = field(default_factory=dict)
    replace: list = field(default_factory=list)
    targets: list = field(default_factory=list)
    destroy: bool = False
    fails: str | None = None

    def commit(self, repository, placeholders):
        for name, content in self.files.items():
            _write(repository.path / _filled(name, placeholders), _filled(content, placeholders))
        repository.git("add", "--all")
        repository.git("commit", "--quiet", "--allow-empty", f"--message={self.edit}")


@dataclass
class Case:
    name: str
    steps: list
    path: str = ""
    workspace: str = "default"
    env: dict = field(default_factory=dict)
    engines: list = field(default_factory=lambda: list(REGISTRIES))
    ci: list | None = None
    # False if it does what an apply with credentials of its own refuses.
    fresh: bool = True


def corpus():
    for file in sorted(Path(__file__).with_name("corpus").glob("*.yaml")):
        fields = yaml.safe_load(file.read_bytes())
        yield Case(file.stem, **fields | {"steps": [Step(**step) for step in fields["steps"]]})


def _filled(text, placeholders):
    return re.sub("@([A-Z0-9_]+)@", lambda found: str(placeholders[found[1]]), text) if isinstance(text, str) else text


def _write(file, content):
    if file.is_dir() and not file.is_symlink():
        shutil.rmtree(file)
    else:
        file.unlink(missing_ok=content is not None)
    file.parent.mkdir(parents=True, exist_ok=True)
    match content:
        case None:
            pass
        case {"link": target}:
            file.symlink_to(target)
        case str():
            file.write_bytes(content.encode())
            file.chmod(0o755 if content.startswith("#!") else 0o644)
        case _:
            raise ValueError(f"{file.name} must be text, null or a link.")
