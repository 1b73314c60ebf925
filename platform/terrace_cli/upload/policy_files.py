"""The files of a folder that make up a policy set."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from terrace_cli.errors import Problem
from terrace_cli.terminal import note
from terrace_hcl.text import Unreadable, decode

HCP_FILE = "policies.hcl"
SUFFIXES = (".rego", ".json", ".yaml", ".yml")
# Tests and their plans, which would collide as data. A policy is never left out by the name of its folder.
TEST = re.compile(r"[._]test\.rego$|(^|[-/._])(tests?|testdata|mocks?|fixtures?)[-/._](.*\.)?(json|ya?ml)$")
MOST_BYTES = 16 * 1024 * 1024


def policy_files(folder: Path, excluded: list[str]) -> dict[str, str]:
    if not folder.is_dir():
        raise Problem(f"{folder} is not a folder.")
    paths = [path for path in _visible_paths(folder) if path.endswith(SUFFIXES) or path == HCP_FILE]
    paths = [path for path in paths if not any(fnmatchcase(path, glob) for glob in excluded)]
    if tests := list(filter(TEST.search, paths)):
        more = f" and {len(tests) - 5} more" if len(tests) > 5 else ""
        note(f"Leaving out tests and their data: {', '.join(tests[:5])}{more}")
    paths = [path for path in paths if not TEST.search(path)]
    if not any(path.endswith(".rego") for path in paths):
        raise Problem(f"{folder} holds no .rego file.")
    if sum((folder / path).stat().st_size for path in paths) > MOST_BYTES:
        raise Problem(f"The files in {folder} have over {MOST_BYTES:,} bytes. Leave some out with --exclude.")
    return {path: _text(folder, path) for path in paths}


def _visible_paths(folder: Path) -> list[str]:
    """Links are followed, as when a library is shared between two sets."""
    paths = []
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        here = Path(parent)
        above = {each.resolve() for each in (here, *here.parents)}
        folders[:] = [name for name in folders if not name.startswith(".") and (here / name).resolve() not in above]
        paths += [(here / name).relative_to(folder).as_posix() for name in names if not name.startswith(".")]
    return sorted(paths)


def _raise(error: OSError) -> None:
    raise error


def _text(folder: Path, path: str) -> str:
    try:
        return decode((folder / path).read_bytes())
    except Unreadable as error:
        raise Problem(f"{path}, {error}.") from None
