"""A working tree: the files that a clone of it would have, and where that clone comes from."""

import os
import posixpath
import re
import subprocess
import tempfile
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from terrace.core.errors import Invalid
from terrace.workspaces.sources import GitSource
from terrace_cli.errors import Problem

# Downloads, which some repositories commit.
CACHES = {".terraform", ".terragrunt-cache", ".terragrunt-stack", ".terrace", ".external_modules", "node_modules"}
# Only for SSH is a user no secret, and needed.
USER_INFO = re.compile(r"(?i)^(?:(ssh://[^/:@]*):[^/]*(@)|(?!ssh:)([a-z]+://)[^/]*@)")
ADD_URL = "Give the repository's address with --url."


class Checkout:
    """Paths start at its root, which is the empty one."""

    def __init__(self, folder: Path, url: str = "", ref: str = "") -> None:
        if not folder.is_dir():
            raise Problem(f"{folder} is not a folder.")
        folder = folder.resolve()
        top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
        self.root, self.is_git, self.is_ref_given = top or folder, top is not None, bool(ref)
        self.start = "/".join(folder.relative_to(self.root).parts)
        self._real: dict[str, str | None] = {}
        if self.is_git:
            self._git("rev-parse", "--git-dir")
        branch = self._ask("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")
        remote = self._remote_of(branch)
        head = self._ask("symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD")
        self.default_branch = head.removeprefix(f"refs/remotes/{remote}/")
        upstream = self._ask("config", f"branch.{branch}.merge").removeprefix("refs/heads/")
        self.ref = ref or upstream or branch or self.default_branch
        given = url or self._url_of(remote)
        self.url = _without_credentials(given.strip())
        self.had_credentials = self.url != given.strip()
        try:
            GitSource.parse({"url": self.url, "ref": self.ref}, "")
        except Invalid as error:
            raise Problem(f"The repository cannot be used: {error.detail}. Check --url and --ref.") from None

    @property
    def name(self) -> str:
        return re.split("[/:]", self.url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]

    @cached_property
    def files(self) -> dict[str, list[str]]:
        """By folder, the names of those that git tracks or would add."""
        found = defaultdict(list)
        for path in sorted({*self._list("--cached"), *self.untracked}):
            folder, name = posixpath.split(path)
            if name and CACHES.isdisjoint(folder.split("/")):
                found[folder].append(name)
        return dict(found)

    @cached_property
    def untracked(self) -> set[str]:
        return set(self._list("--others", "--exclude-standard", *(f"--exclude={name}/" for name in CACHES)))

    @cached_property
    def ignored(self) -> list[str]:
        """Without the contents of folders that are ignored whole."""
        return self._list("--others", "--ignored", "--exclude-standard", "--directory")

    def has(self, path: str) -> bool:
        """Whether a run would find this file. A link may lead to another, but not out of the checkout."""
        if (real := self.real(path)) is None or not (self.root / real).is_file():
            return False
        folder, name = posixpath.split(real)
        return name in self.files.get(folder, ())

    def real(self, path: str) -> str | None:
        """Where its links lead. None if that is outside."""
        if "\0" in path or path.startswith("/"):
            return None
        if path not in self._real:
            place, root = os.path.realpath(f"{self.root}/{path}") + "/", str(self.root).rstrip("/") + "/"
            self._real[path] = place[len(root) : -1] if place.startswith(root) else None
        return self._real[path]

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def _remote_of(self, branch: str) -> str:
        remotes = self._ask("remote").split()
        wanted = (self._ask("config", f"branch.{branch}.remote"), "origin", *(remotes if len(remotes) == 1 else ()))
        return next((name for name in wanted if name in remotes), "")

    def _url_of(self, remote: str) -> str:
        if not (url := remote and self._ask("remote", "get-url", "--", remote)):
            raise Problem(f"{self.root} {'has no remote origin' if self.is_git else 'is no git checkout'}. {ADD_URL}")
        return url if ":" in url else f"file://{(self.root / url).resolve()}"

    def _list(self, *options: str) -> list[str]:
        if self.is_git:
            return self._git("ls-files", "-z", *options).split("\0")
        # An empty repository elsewhere lets git apply the folder's ignore files.
        with tempfile.TemporaryDirectory() as empty:
            self._git("init", "--quiet", "--bare", empty)
            return self._git(f"--git-dir={empty}", "--work-tree=.", "ls-files", "-z", *options).split("\0")

    def _ask(self, *arguments: str) -> str:
        """Empty if git has no answer."""
        return self._git(*arguments, check=False).strip() if self.is_git else ""

    def _git(self, *arguments: str, check: bool = True) -> str:
        # A checkout's own configuration must not start a program.
        argv = ["git", "-c", "core.fsmonitor=false", *arguments]
        try:
            ended = subprocess.run(argv, cwd=self.root, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        except FileNotFoundError:
            raise Problem("Reading a checkout needs git, which is not installed.") from None
        if ended.returncode and check:
            raise Problem(f"git cannot read {self.root}: {os.fsdecode(ended.stderr).strip()}")
        return "" if ended.returncode else os.fsdecode(ended.stdout)


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def upwards(folder: str) -> list[str]:
    """The folder and each above it, ending with the root."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:length]) for length in range(len(parts), -1, -1)]


def _without_credentials(url: str) -> str:
    if url.startswith("file://"):
        return url
    bare = USER_INFO.sub(r"\1\2\3", url)
    # What is left of a password with a slash in it cannot be told from a path.
    if re.search(r"://[^/]*/.*@|^[^/@]*:(?!//).*@", bare):
        raise Problem(f"The repository's address may hold a password. {ADD_URL} Leave credentials out of it.")
    return re.split("[?#]", bare)[0]
