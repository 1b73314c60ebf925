"""Which engine runs: the spec's, else the one that the workspace has applied with, else the repository's."""

from dataclasses import dataclass
from pathlib import Path

from terrace_hcl import versions
from terrace_hcl.declarations import read_declarations
from terrace_hcl.lock_files import NAME, engines_of
from terrace_hcl.version_files import UnknownEngine, nearest_requests
from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.engine.architecture import PLATFORM
from terrace_runner.engine.lock_file import LockFile
from terrace_runner.engine.state import parse_state, providers_in
from terrace_runner.errors import Failed

REMEDY = "Set `terraformVersion`, or commit a .terraform-version file. To move to OpenTofu, set `tofuVersion`."


@dataclass(frozen=True)
class Choice:
    name: str
    # Empty for whichever the runner ships.
    version: str
    # The version file that decided.
    file: str = ""
    # Nothing decided.
    is_default: bool = False


def claimed_engine(work: Work) -> Choice:
    return Choice(work.engine["name"], work.engine["version"], is_default=work.engine.get("basis") == "default")


def repositorys_engine(work: Work, server: Server, root: Path, module: Path) -> Choice:
    claimed = claimed_engine(work)
    if work.engine.get("basis") not in ("default", "kept"):
        return claimed
    try:
        requests = nearest_requests(root, module, only="" if claimed.is_default else claimed.name)
    except UnknownEngine as error:
        raise Failed(str(error)) from None
    if len(requests) > 1:
        files = " and ".join(dict.fromkeys(request.file for request in requests))
        raise Failed(f"Both Terraform and OpenTofu are named, in {files}. Set `terraformVersion` or `tofuVersion`.")
    if not requests:
        if claimed.is_default and LockFile.of(module).is_terraforms:
            raise Failed(f"{NAME} is Terraform's, and OpenTofu would ignore the versions that it pins. {REMEDY}")
        return claimed
    (request,) = requests
    required = read_declarations(module, request.engine).required_versions

    def pick(query: str) -> str:
        path = f"engines/{request.engine}/{PLATFORM}{query}"
        return versions.pick(request.version, required, lambda: server.call("GET", path)["versions"])

    try:
        try:
            version = pick("")
        except ValueError:
            # The release may be newer than the server's cached list.
            version = pick("?fresh")
    except ValueError as error:
        field = f"{request.engine}Version"
        raise Failed(
            f"{request.file} names {request.version[:100]}, which {error}. Mend it, or set `{field}`."
        ) from None
    return Choice(request.engine, version, request.file)


def check_fits_state(choice: Choice, backend: str, state: bytes, module: Path) -> None:
    """For a state in a backend, which colleagues may use with their own engine. Only its providers tell whose it is."""
    if not choice.is_default:
        return
    if (owners := engines_of(providers_in(state))) == {"terraform"}:
        raise Failed(
            f"The state in the {backend} backend is Terraform's. OpenTofu would rewrite its providers, "
            f"and Terraform could then no longer plan with it. {REMEDY}"
        )
    if not owners and (parse_state(state) or {}).get("resources") and engines_of(set(LockFile.of(module).versions)):
        raise Failed(
            f"The state in the {backend} backend may be Terraform's, which could no longer plan with it "
            f"once OpenTofu had added its providers. {REMEDY}"
        )
