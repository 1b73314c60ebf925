"""Every value that any level offers for a variable."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from terrace_hcl.text import Unreadable, decode
from terrace_hcl.tfvars import read_tfvars
from terrace_protocol.work import Work, credential_name
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Absent, Failed
from terrace_runner.source.files import inside, write_new
from terrace_runner.variables import references

# The server numbers its own levels: sets, the workspace and the run.
DEFAULT, ENVIRONMENT, AUTO_FILE, TFVARS_PATH, VARIABLES_FROM, VARIABLE_FILE = 1, 2, 3, 6, 7, 9
# The pod's and the tasks' environment variables share this level, and come after the run's own.
ONE_RUN = 10
HANDED_ON = "TERRACE_ENV"


@dataclass(frozen=True)
class Candidate:
    key: str
    value: str
    level: int
    source: str
    # None leaves it to the variable's declared type.
    hcl: bool | None = False
    sensitive: bool = False
    credential: bool = False
    must_be_declared: bool = False


def given(work: Work, *, environment: bool, lenient: bool = False) -> Iterator[Candidate]:
    for entry in (entry for entry in work.variables if entry["environmentVariable"] == environment):
        name = credential_name(entry["source"], entry["key"], entry.get("phase"))
        stored = work.credentials.get(name) if entry["credential"] else None
        with _tolerance(lenient):
            if (value := references.value_of(entry) if stored is None else stored) is not None:
                flags = (entry["hcl"], entry["sensitive"], entry["credential"])
                must_be_declared = entry.get("passedAs") == "-var" and not lenient
                yield Candidate(entry["key"], value, entry["level"], entry["source"], *flags, must_be_declared)


def in_environment(environment: list[Candidate]) -> list[Candidate]:
    return [
        Candidate(item.key.removeprefix("TF_VAR_"), item.value, ENVIRONMENT, "environment", None, item.sensitive)
        for item in environment
        if item.key.startswith("TF_VAR_")
    ]


def for_inputs(work: Work, folders: Folders, environment: list[Candidate], *, lenient: bool) -> list[Candidate]:
    """Weakest first. `lenient` lets a file, or the declaration for a `-var`, be missing."""
    found = [*in_environment(environment), *_in_source(work, folders, lenient)]
    for entry in work.variables_from:
        for key, file in references.files_of(entry).items():
            value = references.as_text(references.read(file), f"The key {key} of {entry['source']}")
            found.append(Candidate(key, value, VARIABLES_FROM, entry["source"], None, entry["sensitive"]))
    for entry in work.variable_files:
        for name, file in _variable_files(entry).items():
            with _tolerance(lenient):
                found += _in_file(file, name, VARIABLE_FILE, "variableFile", sensitive=entry["sensitive"])
    found += given(work, environment=False, lenient=lenient)
    return sorted(found, key=lambda candidate: candidate.level)


def _tolerance(lenient: bool) -> suppress:
    return suppress(*([Absent] if lenient else []))


def _in_source(work: Work, folders: Folders, lenient: bool) -> Iterator[Candidate]:
    package = folders.package.resolve()
    from_secrets = {(package / file["path"]).resolve() for file in work.files if file.get("sensitive")}
    for file in [] if folders.is_wrapped else _auto_files(folders.main.resolve()):
        yield from _in_file(file, file.name, AUTO_FILE, "auto", sensitive=file.resolve() in from_secrets)
        # The engine reads these itself, and only in UTF-8.
        saved = file.read_bytes()
        if (clean := decode(saved).encode()) != saved:
            write_new(file, clean)
    for path in work.tfvars_paths:
        file = inside(package, path, "The tfvars path")
        if file.is_file():
            yield from _in_file(file, path, TFVARS_PATH, "tfvars", sensitive=file in from_secrets)
        elif not lenient:
            raise Failed(
                f"The tfvars path {path} is no file in the source. Paths start at the repository's root, "
                "not at the root module's folder."
            )


def _auto_files(module: Path) -> list[Path]:
    automatic = sorted(file for file in module.iterdir() if file.name.endswith((".auto.tfvars", ".auto.tfvars.json")))
    return [
        file for file in (module / "terraform.tfvars", module / "terraform.tfvars.json", *automatic) if file.is_file()
    ]


def _variable_files(entry: dict[str, Any]) -> dict[str, Path]:
    if "file" in entry:
        return {entry["file"]: Path(entry["file"])}
    files = references.files_of(entry)
    usable = {
        f"{entry['key']}/{name}": file for name, file in files.items() if name.endswith((".tfvars", ".tf", ".json"))
    }
    if files and not usable:
        raise Failed(f"The variable files of {entry['key']} have no name that ends in .tfvars, .tf or .json.")
    return usable


def _in_file(file: Path, name: str, level: int, kind: str, *, sensitive: bool) -> list[Candidate]:
    try:
        assignments = read_tfvars(references.read(file), is_json=name.lower().endswith(".json"))
    except Unreadable as error:
        raise Failed(f"The variable file {name} cannot be read, at {error}.") from None
    return [Candidate(item.key, item.value, level, f"{kind}:{name}", item.hcl, sensitive) for item in assignments]
