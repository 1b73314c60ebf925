"""Finds and runs the scripts of a workspace's `tasks`."""

import codecs
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from terrace_protocol.tasks import TASKS_OF_SECOND_RUNNER
from terrace_protocol.work import Work
from terrace_runner.commands import Commands, Result, ending
from terrace_runner.disk.folders import Folders
from terrace_runner.errors import Failed, Interrupted
from terrace_runner.reporting.steps import Steps
from terrace_runner.source.files import check_sha256, download, inside, write_new
from terrace_runner.variables import references
from terrace_runner.variables.environment import Environment

# Where the container of each task image listens, under a name made from the image's.
CONTAINERS = Path("/terrace")
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
KILLED = (-9, 137)

Adjustment = Callable[[dict[str, str]], dict[str, str]]


class Tasks:
    def __init__(self, work: Work, folders: Folders, commands: Commands, steps: Steps) -> None:
        self._work, self._folders, self._commands, self._steps = work, folders, commands, steps
        # Whether an apply script was seen to run the engine's apply.
        self.has_applied = False
        # By the entry's position. Each is fetched once. None stands for an optional ConfigMap key that is missing.
        self._fetched: dict[str, bytes | None] = {}

    @property
    def script_hashes(self) -> dict[str, str]:
        fetched = self._fetched.items()
        return {position: hashlib.sha256(content).hexdigest() for position, content in fetched if content is not None}

    def pin_later_scripts(self) -> None:
        """Fetches those that run after the approval, so that it covers their text. The bundle takes them along."""
        later = [(task, entry) for task in ("preapply", "apply", "postapply") for entry in self._work.scripts(task)]
        for task, entry in later:
            self._content(entry, self._title(task))
        if later or self._work.scripts("init"):
            texts = {key: None if data is None else data.decode("latin-1") for key, data in self._fetched.items()}
            write_new(self._folders.pinned_scripts, json.dumps(texts).encode())

    def take_pinned_scripts(self) -> None:
        if self._folders.pinned_scripts.exists():
            texts = json.loads(self._folders.pinned_scripts.read_bytes())
            self._fetched = {key: None if text is None else text.encode("latin-1") for key, text in texts.items()}

    def fetch_approved_scripts(self) -> None:
        """From where the spec says, for a runner that cannot trust the bundle's copies."""
        for task in TASKS_OF_SECOND_RUNNER:
            for entry in self._work.scripts(task):
                self._content(entry, self._title(task))
                position = self._position(entry)
                if self.script_hashes.get(position) != self._work.reviewed["scripts"].get(position):
                    raise Failed(f"{self._title(task)} is not the one that was approved.")

    def built_in_step(self, task: str) -> AbstractContextManager[None]:
        """For the built-in step, or for the scripts that replace it."""
        scripts = self._work.scripts(task)
        image = next((entry["image"] for entry in scripts if entry["image"]), "")
        return self._steps.step(self._work.task_name(task), script=bool(scripts), image=image)

    def run_added(self, task: str, environment: Environment, adjust: Adjustment) -> None:
        for entry in self._work.scripts(task):
            with self._steps.step(self._work.task_name(task), script=True, image=entry["image"] or ""):
                self._run(task, entry, environment, adjust)

    def run_instead(self, task: str, environment: Environment, adjust: Adjustment) -> bool:
        """Returns whether anything replaces the built-in step."""
        scripts = self._work.scripts(task)
        for entry in scripts:
            self._run(task, entry, environment, adjust)
        return bool(scripts)

    def _run(self, task: str, entry: dict[str, Any], environment: Environment, adjust: Adjustment) -> None:
        what, image = self._title(task), entry["image"]
        file = self._obtain(entry, what)
        if file is None:
            self._commands.log.write(
                f"Skipped: the optional ConfigMap key {entry['script']['configMap']} is missing.\n"
            )
            return
        if image:
            self._commands.log.write(f"Running in {image}.\n")
        result = self._commands.run_script(
            [*_interpreter(file), str(file)],
            self._folders.main,
            adjust(environment.of_script(task, entry)),
            scratch=self._folders.scripts,
            container=CONTAINERS / f"task-{hashlib.sha256(image.encode()).hexdigest()[:12]}" if image else None,
            changes_things=task == "apply",
        )
        if task == "apply":
            self._check_engines(result)
        if result.code in KILLED:
            raise (Interrupted if task == "apply" else Failed)(f"{what} died, with {ending(-9)}.")
        if result.code:
            last_words = COLOUR.sub("", result.output).strip("\n\r ╵").rpartition("\n")[2].strip()[:500]
            raise Failed(f"{what} failed with {ending(result.code)}{f': {last_words}' if last_words else '.'}")
        if result.applies and result.applies[-1]:
            raise Failed(f"{what} ended with exit code 0, but the engine's apply failed.")
        # Now, so that the step which wrote a bad line is the one that fails.
        environment.handed_on()

    def _check_engines(self, result: Result) -> None:
        """Only an engine that exited with 0 or 1 has saved its state. The script's own exit code does not tell."""
        for code in result.applies:
            if code is None:
                raise Interrupted("The engine's end was not seen: the apply script killed it, or its container died.")
            if code not in (0, 1):
                raise Interrupted(
                    f"The engine died during the apply, with {ending(128 - code if code > 128 else code)}."
                )
        if result.unwatched and (result.stopped_by or result.code not in (0, 1) or self._commands.progress.is_midway):
            cause = f"{result.stopped_by} " if isinstance(result.stopped_by, Failed) else ""
            raise Interrupted(f"{cause}The apply script did not start the engine through PATH, so its end is unknown.")
        if result.stopped_by and (result.code or result.applies[-1:] != (0,)):
            raise result.stopped_by
        self.has_applied |= bool(result.applies) or result.unwatched

    def _title(self, task: str) -> str:
        return f"The {self._work.task_name(task)} script"

    def _obtain(self, entry: dict[str, Any], what: str) -> Path | None:
        if (content := self._content(entry, what)) is None:
            return None
        if "path" not in entry["script"]:
            return _write(content, self._folders.scripts)
        # A copy goes beside the original, since a script may look for its neighbours.
        file = inside(self._folders.package, entry["script"]["path"], what)
        return file if file.is_file() and file.read_bytes() == _as_on_linux(content) else _write(content, file.parent)

    def _content(self, entry: dict[str, Any], what: str) -> bytes | None:
        if (position := self._position(entry)) not in self._fetched:
            self._fetched[position] = self._fetch(entry["script"], what)
        return self._fetched[position]

    def _position(self, entry: dict[str, Any]) -> str:
        return str(next(index for index, other in enumerate(self._work.tasks) if other is entry))

    def _fetch(self, script: dict[str, Any], what: str) -> bytes | None:
        if "path" in script:
            file, what = inside(self._folders.package, script["path"], what), f"{what} {script['path']}"
            if not file.is_file():
                raise Failed(f"{what} is no file in the source.")
            content = references.read(file)
        elif "url" in script:
            content = download(script["url"], self._work, what)
        elif "inline" in script:
            content = script["inline"].encode()
        elif found := references.files_of(script).get("content"):
            content = references.read(found)
        else:
            return None
        check_sha256(content, script, what)
        return content


def _write(content: bytes, folder: Path) -> Path:
    descriptor, name = tempfile.mkstemp(dir=folder, prefix=".script-")
    with os.fdopen(descriptor, "wb") as target:
        target.write(_as_on_linux(content))
    return Path(name)


def _as_on_linux(content: bytes) -> bytes:
    """A shell takes a carriage return for part of a word, so a check that was saved on Windows could pass anything."""
    content = content.removeprefix(codecs.BOM_UTF8)
    return content.replace(b"\r\n", b"\n") if content.partition(b"\n")[0].endswith(b"\r") else content


def _interpreter(script: Path) -> list[str]:
    """Read here, so that the file needs no right to be executed."""
    with script.open("rb") as file:
        first = file.readline(1024).decode(errors="replace")
    return (first[2:].strip().split(None, 1) if first.startswith("#!") else []) or ["/bin/sh", "-e"]
