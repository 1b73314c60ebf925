"""A deletion or a drift check plans the code and values of the last apply, whatever became of their sources."""

import shutil
from collections.abc import Iterator

from terrace_hcl.declarations import Declarations
from terrace_hcl.tfvars import read_tfvars
from terrace_masking.redactor import Redactor
from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.disk.folders import Folders
from terrace_runner.source import bundle
from terrace_runner.source.files import inside
from terrace_runner.variables import candidates
from terrace_runner.variables.candidates import DEFAULT, ENVIRONMENT, HANDED_ON, ONE_RUN, Candidate


def unpack(work: Work, folders: Folders, server: Server, redactor: Redactor, *, only_values: bool) -> None:
    """Of what a check's setup script has left, only TERRACE_ENV stays."""
    handed_on = folders.handed_on.read_bytes() if folders.handed_on.exists() else None
    _empty(folders)
    bundle.fetch(server, "code", folders, work.max_bundle_bytes)
    folders.variables.rename(folders.planned_variables)
    if only_values:
        _empty(folders)
    # These belong to that run.
    for file in (folders.plan_file, folders.marks, folders.handed_on, folders.pinned_scripts):
        file.unlink(missing_ok=True)
    if handed_on:
        folders.handed_on.write_bytes(handed_on)
    for path in (file["path"] for file in work.files if file.get("sensitive")):
        if (placed := inside(folders.package.resolve(), path, "The file")).is_file():
            redactor.add_given([placed.read_bytes().decode(errors="replace")])


def _empty(folders: Folders) -> None:
    shutil.rmtree(folders.generation)
    folders.generation.mkdir()


def offers(work: Work, folders: Folders, environment: list[Candidate], declared: Declarations) -> list[Candidate]:
    """Weakest first. A planned value keeps its level, so one that was enforced still wins."""
    in_pod = _files_in_pod(work) if work.is_check else set()
    found = [*candidates.in_environment(environment), *_planned(work, folders)]
    found += candidates.in_environment([item for item in _winners(environment) if _expires(work, item, in_pod)])
    if not work.is_check:
        found += (item for item in candidates.given(work, environment=False, lenient=True) if item.level >= ONE_RUN)
    # No bundle holds these.
    ephemeral = {key for key, declaration in declared.variables.items() if declaration.flag("ephemeral")}
    if ephemeral or in_pod:
        afresh = _winners(candidates.for_inputs(work, folders, [], lenient=True))
        renewed = [item for item in afresh if item.key in ephemeral or _expires(work, item, in_pod)]
        found += (item for item in renewed if work.is_check or item.level < ONE_RUN)
    return sorted(found, key=lambda candidate: candidate.level)


def _planned(work: Work, folders: Folders) -> Iterator[Candidate]:
    for file in sorted(folders.planned_variables.glob("*")):
        for item in read_tfvars(file.read_bytes(), is_json=file.suffix == ".json"):
            origin = work.code_from["variables"].get(item.key, {"level": ENVIRONMENT, "sensitive": True})
            if origin["level"] > DEFAULT:
                source = f"planned:{work.code_from['number']}"
                yield Candidate(item.key, item.value, origin["level"], source, item.hcl, origin["sensitive"])


def _winners(weakest_first: list[Candidate]) -> list[Candidate]:
    return list({item.key: item for item in weakest_first}.values())


def _expires(work: Work, item: Candidate, in_pod: set[tuple[str, str]]) -> bool:
    """With the planned value of a token, every check would fail once that has run out."""
    is_from_file = (item.source, item.key) in in_pod or (item.source, "") in in_pod
    return is_from_file or (work.is_check and item.source == HANDED_ON)


def _files_in_pod(work: Work) -> set[tuple[str, str]]:
    """The source and key of what is read from files such as a Vault agent's. No key stands for every key."""
    single = {(entry["source"], entry["key"]) for entry in work.variables if "file" in entry}
    whole = {(f"variableFile:{entry['file']}", "") for entry in work.variable_files if "file" in entry}
    return single | whole
