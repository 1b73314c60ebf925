"""Which engine, and which version of it, a root module has been run with."""

import re
from contextlib import suppress

from terrace_cli.importing.discovery.modules import Module
from terrace_cli.importing.drafting.draft import Draft
from terrace_cli.importing.reading.fields import Field
from terrace_cli.programs import ENGINE
from terrace_hcl import lock_files
from terrace_hcl.version_files import UnknownEngine, nearest_requests
from terrace_hcl.versions import EXACT_OR_SERIES, allows

TITLES = {"terraform": "Terraform", "tofu": "OpenTofu"}
# The command asks no server, so it knows the series up to these, and any that the code names.
NEWEST_SERIES = {"terraform": "1.15", "tofu": ENGINE.version}
OLDEST_MINOR = {"terraform": 0, "tofu": 6}
CHOOSE = "Set terraformVersion or tofuVersion to what you run now"
UNKNOWN = f"Nothing names the engine, so OpenTofu {ENGINE.version} runs, unless the state is Terraform's. {CHOOSE}"


def carry_engine(draft: Draft, origin: Field, module: Module) -> None:
    """From a version file, else from the code and its lock file."""
    root = module.checkout.root
    try:
        requests = nearest_requests(root, root / module.folder, only=module.told_engine)
    except UnknownEngine as error:
        origin.remark("blocker", f"{error} {CHOOSE}")
        return
    engine = module.told_engine or engine_of_code(module)
    if len(requests) > 1:
        requests = [request for request in requests if request.engine == engine]
        if not requests:
            origin.remark("blocker", f"The version files name both Terraform and OpenTofu. {CHOOSE}")
            return
    if not requests:
        _from_constraints(draft, origin, engine, module.code.required_versions)
        return
    (request,) = requests
    file = Field(None, request.file, origin.findings)
    if engine not in ("", request.engine):
        file.remark("todo", f"names {TITLES[request.engine]}, but the code or its lock file is {TITLES[engine]}'s")
    # Only a runner can resolve one such as `latest`, and it reads the file itself.
    if exact := EXACT_OR_SERIES.fullmatch(request.version):
        set_version(draft, file, request.engine, exact["version"])


def engine_of_code(module: Module) -> str:
    if module.code.has_encryption or any(path.endswith((".tofu", ".tofu.json")) for path in module.files):
        return "tofu"
    lock_file = module.path(lock_files.NAME)
    # Even one that git ignores tells what was run here.
    is_there = module.checkout.real(lock_file) is not None and (module.checkout.root / lock_file).is_file()
    return lock_files.engine_of_lock_file(module.checkout.read(lock_file)) if is_there else ""


def set_version(draft: Draft, origin: Field, engine: str, version: str) -> None:
    if version.startswith("0."):
        origin.remark("blocker", f"is {version}. Upgrade the code and state to 1.0 or later, and set {engine}Version")
    else:
        draft.set(f"{engine}Version", origin, version)


def _from_constraints(draft: Draft, origin: Field, engine: str, required: list[str]) -> None:
    version, title = "", TITLES[engine or "terraform"]
    with suppress(ValueError):
        if not engine and allows(required, f"{ENGINE.version}.999"):
            origin.remark("todo", UNKNOWN)
            return
        version = _newest(engine or "terraform", required)
    if not version:
        origin.remark("blocker", f"No release of {title} from 1.0 on meets the code's required_version. {CHOOSE}")
        return
    draft.set(f"{engine or 'terraform'}Version", origin, version)
    if not engine or version.count(".") == 1:
        origin.remark("todo", f"No version file was found. {title} {version} fits the code: check that you run it now")


def _newest(engine: str, required: list[str]) -> str:
    """A series if its latest patch will do, or else a release that the constraints name or just allow."""
    named = {
        (int(minor), int(patch or 0))
        for minor, patch in re.findall(r"(?<![.\d])1\.(\d{1,3})(?:\.(\d{1,3}))?", str(required))
    }
    known = range(OLDEST_MINOR[engine], int(NEWEST_SERIES[engine].partition(".")[2]) + 1)
    releases = {(minor, patch + step) for minor, patch in named for step in (-1, 0) if patch + step >= 0}
    series = {(minor, 999) for minor in (*known, *(minor for minor, _ in named))}
    fitting = [item for item in releases | series if item[0] >= known[0] and allows(required, "1.{}.{}".format(*item))]
    return "1.{}.{}".format(*max(fitting)).removesuffix(".999") if fitting else ""
