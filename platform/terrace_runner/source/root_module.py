"""Puts the root module in place."""

import os
import shutil
from pathlib import Path

from terrace_hcl.declarations import configuration_files, read_declarations
from terrace_masking.redactor import Redactor
from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed
from terrace_runner.source import bundle, git
from terrace_runner.source.backends import override_backend
from terrace_runner.source.files import inside, place_files, write_new
from terrace_runner.source.git_merge import check_out_merge


def fetch_root_module(
    work: Work, folders: Folders, server: Server, commands: Commands, environment: dict[str, str]
) -> str:
    """For `git`, `inline` and `upload`. Returns the commit, if the source has one."""
    commit, path = "", ""
    if repository := work.source.get("git"):
        url, path = repository["url"], repository["path"]
        clone = git.start(url, folders, commands, environment)
        if base := repository.get("base"):
            check_out_merge(clone, url, commit := repository["ref"], base)
        else:
            commit = git.clone(clone, url, repository["ref"])
        commands.log.write(f"Fetched {url} at {commit}{f', merged with {base}' if base else ''}.\n")
    elif "upload" in work.source:
        bundle.fetch(server, "code", folders, work.max_bundle_bytes, bundle.UPLOAD)
        upload = work.source["upload"]
        path = upload["path"]
        commands.log.write(f"Unpacked the code that {upload['uploadedBy']} uploaded, sha256 {upload['sha256']}.\n")
    else:
        (folders.source / "main.tf").write_text(work.source["inline"], encoding="utf-8")
        commands.log.write("Wrote the inline source to main.tf.\n")
    place_files(work, folders.source, commands.log.redactor)
    module = inside(folders.source, path, "The path")
    if not module.is_dir():
        raise Failed(f"The {'repository' if repository else 'upload'} has no folder {path}.")
    # Committed leftovers of someone's own `init` or `plan` must not steer this one.
    for leftover in (module / ".terraform", module / "tfplan", module / "errored.tfstate"):
        if leftover.is_dir() and not leftover.is_symlink():
            shutil.rmtree(leftover)
        else:
            leftover.unlink(missing_ok=True)
    link(folders.main, module)
    link(folders.module, module)
    link(folders.package, folders.source)
    return commit


def adopt_root_module(work: Work, folders: Folders, redactor: Redactor) -> None:
    """The one that a setup script left in `main`, which it may have replaced or linked elsewhere."""
    module = folders.main.resolve()
    if not (module.is_dir() and module.is_relative_to(folders.generation.resolve())):
        raise Failed("The setup script must leave TFO_MAIN_MODULE as a folder inside TFO_GENERATION_PATH.")
    package = folders.source if module.is_relative_to(folders.source.resolve()) else module
    place_files(work, package, redactor)
    link(folders.module, module)
    link(folders.package, package)


def add_settings(work: Work, module: Path, *, wrapper: bool = False) -> None:
    if work.backend.strip() and wrapper:
        write_new(module / "terrace_backend.tf", f"terraform {{\n{work.backend}\n}}\n".encode())
    elif work.backend.strip():
        # Only in an override file does a backend replace the code's.
        override_backend(module, "zzz_terrace_override.tf", work.backend)
    if work.providers_config.strip():
        write_new(module / "terrace_providers.tf", f"{work.providers_config}\n".encode())


def check_has_code(module: Path, what: str, engine: str) -> None:
    """The engine would take an empty folder as a wish to destroy everything."""
    if not configuration_files(module, engine):
        raise Failed(f"{what} holds no {'.tf or .tofu' if engine == 'tofu' else '.tf'} file.")


def check_unencrypted(module: Path, engine: str) -> None:
    if read_declarations(module, engine).encrypts_state:
        raise Failed("The code turns on state encryption. Terrace encrypts state itself, and must read it.")


def link(name: Path, target: Path) -> None:
    name.symlink_to(os.path.relpath(target.resolve(), name.parent.resolve()))
