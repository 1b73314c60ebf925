"""Packs a root module, and what it needs around it, for an upload. Reads the code to learn what that is."""

import gzip
import os
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from terrace_cli.errors import Problem
from terrace_cli.upload.ignoring import IGNORE_FILE, Ignored, holds_state
from terrace_hcl.declarations import declarations_in
from terrace_hcl.outline import blocks_in
from terrace_hcl.private_files import CODE_ENDINGS
from terrace_hcl.text import decode, json_pairs, load_hcl_json
from terrace_hcl.version_files import UnknownEngine, nearest_requests

# 2 January 1980. Code often zips its own files, and a zip file can hold no earlier year.
FIXED_TIME = 315_619_200


@dataclass(frozen=True)
class Tree:
    root: Path
    module: Path
    # Whether the command has `--root`.
    can_widen: bool = True

    @classmethod
    def around(cls, folder: Path, root: Path | None, git_path: str) -> Self:
        """For a `git` source the root is the repository's, as in the workspace's own runs."""
        folder, steps = folder.resolve(), PurePosixPath(git_path).parts
        if root:
            if not folder.is_relative_to(root := root.resolve()):
                raise Problem(f"--root must be this folder or one above it, and {root} is neither.")
            return cls(root, (root / git_path).resolve() if folder == root and _has(root, git_path) else folder)
        if not steps:
            return cls(folder, folder)
        if folder.parts[-len(steps) :] == steps:
            return cls(folder.parents[len(steps) - 1], folder)
        if _has(folder, git_path):
            return cls(folder, (folder / git_path).resolve())
        raise Problem(f"The workspace plans the folder {git_path} of its repository. Go there, or give --root.")

    @property
    def path(self) -> str:
        return "/".join(self.module.relative_to(self.root).parts)

    def entries(self) -> list[Path]:
        ignored = Ignored(self.root, self.module)
        if not any(path.name.endswith(CODE_ENDINGS) for path in self.module.iterdir()):
            raise Problem(f"{self.module} holds no .tf or .tofu file.")
        entries = list(_walk(self.root, ignored))
        code: dict[Path, list[Path]] = {}
        for path in entries:
            if path.name.endswith(CODE_ENDINGS):
                code.setdefault(path.parent, []).append(path)
        self._check_modules(code)
        return entries

    def check_has_version_file(self, entries: list[Path]) -> None:
        """Without the file that names the repository's engine, another one would run."""
        top = next((folder for folder in (self.root, *self.root.parents) if (folder / ".git").exists()), self.root)
        try:
            files = [top / request.file for request in nearest_requests(top, self.module)]
        except UnknownEngine as error:
            raise Problem(str(error)) from None
        if left_out := [file for file in files if file not in entries]:
            raise Problem(
                f"{left_out[0]} names the engine, and is not in the upload. Give --root, take it out of "
                ".terraformignore, or set `terraformVersion` or `tofuVersion` on the workspace."
            )

    def pack(self, entries: list[Path], archive: IO[bytes]) -> None:
        """The same files always give the same bytes, so sending them again is no change."""
        with (
            gzip.GzipFile("", "wb", 6, archive, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w") as tar,
        ):
            for path in entries:
                member = tarfile.TarInfo(path.relative_to(self.root).as_posix())
                member.mtime, member.mode = FIXED_TIME, 0o755
                if path.is_symlink():
                    member.type, member.linkname = tarfile.SYMTYPE, self._link(path)
                    tar.addfile(member)
                elif path.is_dir():
                    member.type = tarfile.DIRTYPE
                    tar.addfile(member)
                else:
                    with path.open("rb") as file:
                        facts = os.fstat(file.fileno())
                        member.size, member.mode = facts.st_size, 0o755 if facts.st_mode & 0o100 else 0o644
                        tar.addfile(member, file)
        archive.seek(0)

    def _link(self, path: Path) -> str:
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(self.root):
            remedy = "Give a --root that holds both" if self.can_widen else "Put a copy in its place"
            raise Problem(
                f"The symbolic link {path} leads to {target}, outside the upload. "
                f"{remedy}, or list the link in {IGNORE_FILE}."
            )
        return os.path.relpath(target, path.parent)

    def _check_modules(self, code: dict[Path, list[Path]]) -> None:
        pending, seen = [self.module], {self.module}
        while pending:
            folder = pending.pop()
            if (
                folder not in code
                and folder.is_dir()
                and any(it.name.endswith(CODE_ENDINGS) for it in folder.iterdir())
            ):
                raise Problem(f"The code in {folder} is needed, but it is left out. Check {IGNORE_FILE}.")
            for file in code.get(folder, []):
                for source in _local_sources(file):
                    module = Path(os.path.realpath(folder / source))
                    if not module.is_relative_to(self.root):
                        wider = os.path.relpath(os.path.commonpath([self.root, module]))
                        remedy = f"Add --root {wider}" if self.can_widen else "Move it in, or publish it on its own."
                        raise Problem(f"{file} uses the module {source}, outside the upload. {remedy}")
                    if module not in seen:
                        seen.add(module)
                        pending.append(module)


def _has(root: Path, path: str) -> bool:
    return (root / path).is_dir() and (root / path).resolve().is_relative_to(root)


def _walk(folder: Path, ignored: Ignored) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        is_link = path.is_symlink()
        is_folder = not is_link and path.is_dir()
        if ignored.always(path) or not (is_link or is_folder or path.is_file()):
            continue
        is_wanted = not ignored.by_rule(path)
        if is_wanted and (is_link or is_folder or not holds_state(path)):
            yield path
        if is_folder and not ignored.contents_of(path) and (is_wanted or os.access(path, os.R_OK | os.X_OK)):
            yield from _walk(path, ignored)


def _local_sources(file: Path) -> list[str]:
    """Code that cannot be read is left for the engine to report."""
    with suppress(OSError, ValueError, RecursionError):
        return declarations_in([file]).local_modules
    return []


def declared_variables(root_module: Iterable[Path], spec: dict[str, Any]) -> set[str] | None:
    """None if the workspace places code files of its own, which only the runner can read."""
    if any(file["path"].endswith(CODE_ENDINGS) for file in spec.get("files", [])):
        return None
    names: set[str] = set()
    # Code that cannot be read is left for the engine to report.
    with suppress(ValueError):
        names.update(_variables_in_hcl(spec.get("providersConfig", "")))
    for file in (path for path in root_module if path.name.endswith(CODE_ENDINGS) and not path.name.startswith(".")):
        with suppress(OSError, ValueError, RecursionError):
            read = _variables_in_json if file.suffix == ".json" else _variables_in_hcl
            names.update(read(decode(file.read_bytes())))
    return names


def _variables_in_hcl(text: str) -> Iterator[str]:
    return (label for block in blocks_in(text, "variable") for label in block.labels)


def _variables_in_json(text: str) -> Iterator[str]:
    pairs = json_pairs(load_hcl_json(text))
    return (name for kind, blocks in pairs if kind == "variable" for name, _ in json_pairs(blocks))
