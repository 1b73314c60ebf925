"""What a bundle must be like, so that the engine runs no program from it and reads no other code than was planned."""

import json
import os
import shutil
import zipfile
from pathlib import Path

from terrace_hcl.declarations import configuration_files, read_declarations
from terrace_protocol.work import FRESH_APPLY
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.cli import Engine
from terrace_runner.errors import Failed
from terrace_runner.plan.saved_plan import backend_of

# A build may link to these, as a virtual environment does to its Python.
PROGRAMS_OF_IMAGE = ("/bin/", "/usr/bin/", "/usr/local/bin/")


def clear_engines_folder(folders: Folders) -> None:
    """Of what init left, only the modules stay."""
    _check_inside(folders, folders.main)
    if (own := folders.main / ".terraform").is_symlink():
        own.unlink()
    for entry in (entry for entry in own.glob("*") if entry.name != "modules"):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def check_links(folders: Folders) -> None:
    """Through one, the engine would read or write the runner's own files."""
    providers = folders.main.resolve() / ".terraform" / "providers"
    for folder, children, files in os.walk(folders.generation.resolve()):
        children[:] = [name for name in children if Path(folder, name) != providers]
        for path in (Path(folder, name) for name in children + files):
            if path.is_symlink() and not os.path.realpath(path).startswith(PROGRAMS_OF_IMAGE):
                _check_inside(folders, path)


def check_code(folders: Folders, engine: Engine, backend: str) -> None:
    """The plan's runner calls this too, so that an honest plan is refused before anyone approves it."""
    root = folders.main.resolve()
    declared = read_declarations(root, engine.program.name)
    for program in [*root.glob("terraform.d/plugins/*"), *root.glob("terraform-provisioner-*")]:
        raise Failed(
            f"{FRESH_APPLY}, so it runs no plugin from the source. Remove {program.relative_to(root)}, "
            "and put providers in a registry or in the runner's image."
        )
    if not declared.complete:
        raise Failed(f"{FRESH_APPLY}, so Terrace must be able to read every file of the root module, and it cannot.")
    if "external" in declared.encryption_types:
        raise Failed(f"{FRESH_APPLY}, so its encryption cannot use an external program. Use a built-in kind instead.")
    if not zipfile.is_zipfile(folders.plan_file):
        raise Failed(
            f"{FRESH_APPLY}, so Terrace must read the saved plan. Do not encrypt it: Terrace does that itself."
        )
    if {declared.backend, backend_of(folders.plan_file)} != {backend}:
        raise Failed(f"The saved plan, or its code, has another backend than {backend}.")
    if changed := _changed_module(folders, engine):
        raise Failed(
            f"{FRESH_APPLY}, so its code must be what was planned. The files of {changed} have changed since. "
            "Generate code before the plan, in a preplan script."
        )


def _changed_module(folders: Folders, engine: Engine) -> str:
    """The engine applies the copy in the saved plan, but reads the files for `init`, and to record outputs."""
    installed = {module["Key"]: module["Dir"] for module in engine.modules()} | {"": "."}
    with zipfile.ZipFile(folders.plan_file) as plan:
        names = plan.namelist()
        if len(set(names)) != len(names):
            raise Failed("The saved plan holds one file twice.")
        for key in (module["Key"] for module in json.loads(plan.read("tfconfig/modules.json"))):
            prefix = f"tfconfig/m-{key}/"
            planned = {name.removeprefix(prefix): plan.read(name) for name in names if name.startswith(prefix)}
            folder = folders.main.resolve() / installed[key] if key in installed else None
            files = configuration_files(folder, engine.program.name) if folder and folder.is_dir() else None
            if files is None or planned != {file.name: file.read_bytes() for file in files}:
                return f"module.{key}" if key else "the root module"
    return ""


def _check_inside(folders: Folders, path: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(folders.generation.resolve()):
        place = os.path.relpath(path.parent.resolve() / path.name, folders.main.resolve())
        raise Failed(
            f"{FRESH_APPLY}, so no symbolic link may leave the run's files. Remove {place}, or replace it with a copy."
        )
