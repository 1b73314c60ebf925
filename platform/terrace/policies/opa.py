"""Runs the `opa` program on a set's files: with no network and no environment, under limits of time and memory."""

import json
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings

from terrace.policies.specs import DATA_SUFFIXES, PolicySetSpec

# The last two follow a schema's `$ref`, also to a file of the worker's.
FORBIDDEN = ("http.send", "net.lookup_ip_addr", "opa.runtime", "json.match_schema", "json.verify_schema")
UNDEFINED_FUNCTION = re.compile(r"undefined function (\S+)")
# What opa says of a data file, and what that means.
DATA_FAULTS = {
    "merge error": "it sets a key that another data file sets too",
    "document must be of type object": "it must hold keys with values",
}
MOST_OUTPUT_BYTES = 16 * 1024 * 1024
MOST_ERRORS = 10
# The limit counts processor time, so that a busy machine fails no plan. The clock only ends what never gets to run.
CLOCK_FACTOR = 10
LIMITED = 'ulimit -c 0 && ulimit -d "$1" && ulimit -t "$2" && ulimit -f "$3" && shift 3 && exec "$@"'


class PolicyError(Exception):
    def __init__(self, *messages: str) -> None:
        super().__init__("; ".join(messages))
        self.messages = list(messages)


class Unavailable(PolicyError):
    """The server's fault, and not the set's."""


class Opa:
    """Its folder holds the set's files, and is where `opa` runs, so that errors name them as the set does."""

    def __init__(self, spec: PolicySetSpec, folder: Path) -> None:
        self._folder = folder
        self._version = ["--v0-compatible"] if spec.rego_version == "v0" else []

    def parse(self, path: str) -> dict[str, Any]:
        return self._run("parse", path)

    def evaluate(self, query: str, document: list[bytes], context: dict[str, Any]) -> dict[str, Any]:
        """`document` is the input, in pieces. Errors of built-in functions come back beside the result."""
        outside = self._folder.parent
        with (outside / "input.json").open("wb") as file:
            file.writelines(document)
        (outside / "context.json").write_text(json.dumps({"terrace": context}))
        (outside / "capabilities.json").write_text(_capabilities(_program(), *self._version))
        data = ["--data=.", "--data=../context.json"]
        options = ["--capabilities=../capabilities.json", "--input=../input.json", "--show-builtin-errors", "--stdin"]
        return self._run("eval", *options, *data, stdin=query.encode())

    def _run(self, command: str, *arguments: str, stdin: bytes = b"") -> dict[str, Any]:
        memory, seconds = settings.MAX_POLICY_MEMORY_BYTES, settings.MAX_POLICY_SECONDS
        limits = [str(limit) for limit in (memory // 1024, seconds, MOST_OUTPUT_BYTES // 512)]
        argv = ["/bin/sh", "-c", LIMITED, "sh", *limits, _program(), command, "--format=json", *self._version]
        # Go then collects its garbage before it reaches the limit.
        environment = {"GOMAXPROCS": "1", "GOMEMLIMIT": str(memory * 3 // 4)}
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                code = subprocess.run(
                    [*argv, *arguments],
                    input=stdin,
                    stdout=output,
                    stderr=errors,
                    cwd=self._folder,
                    env=environment,
                    timeout=seconds * CLOCK_FACTOR,
                ).returncode
            except subprocess.TimeoutExpired:
                raise Unavailable("The server was too busy to run the policies.") from None
            output.seek(0)
            errors.seek(0)
            return _answer(code, output.read(), errors.read().decode(errors="replace"))


@contextmanager
def opa_for(spec: PolicySetSpec) -> Iterator[Opa]:
    with tempfile.TemporaryDirectory(prefix="terrace-policy-") as scratch:
        folder = Path(scratch, "set")
        folder.mkdir()
        for path in loaded_files(spec):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(spec.files[path], encoding="utf-8")
        yield Opa(spec, folder)


def loaded_files(spec: PolicySetSpec) -> list[str]:
    """Tests are left out, because they may call functions that only Conftest has."""
    return sorted(
        path for path in spec.files if path.endswith((".rego", *DATA_SUFFIXES)) and not path.endswith("_test.rego")
    )


def error_in_words(error: dict[str, Any]) -> str:
    place, message = error.get("location") or {}, str(error.get("message", "")).strip()
    if (call := UNDEFINED_FUNCTION.fullmatch(message)) and call[1] in FORBIDDEN:
        message = f"a policy may not call {call[1]}, because it could reach the network or the server"
    message = message.replace("../context.json: merge error", "data.terrace is Terrace's, so no data file may set it")
    for said, meant in DATA_FAULTS.items():
        message = message.replace(f": {said}", f": {meant}. If it is no data for the policies, leave it out")
    return f"{place['file']}, line {place['row']}: {message}" if place.get("file") else message


def _answer(code: int, output: bytes, printed: str) -> dict[str, Any]:
    if code == -signal.SIGKILL:
        limit = f"{settings.MAX_POLICY_SECONDS} s (TERRACE_MAX_POLICY_SECONDS)"
        raise PolicyError(f"The policies took longer than the limit of {limit}.")
    if len(output) >= MOST_OUTPUT_BYTES:
        raise PolicyError(f"The policies gave more than {MOST_OUTPUT_BYTES:,} bytes of messages.")
    # `parse` writes its errors to the other stream.
    for text in (output, printed):
        with suppress(ValueError, RecursionError):
            answer: dict[str, Any] = json.loads(text)
            if code == 0 or answer.get("result"):
                return answer
            raise PolicyError(*map(error_in_words, answer.get("errors", [{}])[:MOST_ERRORS]))
    # Go's runtime does not check every allocation, and then crashes.
    if re.search("out of memory|cannot allocate memory|stack overflow|^SIGSEGV", printed):
        limit = f"{settings.MAX_POLICY_MEMORY_BYTES:,} bytes (TERRACE_MAX_POLICY_MEMORY_BYTES)"
        raise PolicyError(f"The policies needed more memory than the limit of {limit}.")
    raise Unavailable(f"opa ended with status {code}: {printed.strip()[:300]}")


def _program() -> str:
    if found := shutil.which(settings.OPA):
        return found
    raise Unavailable(f"The server cannot find the program {settings.OPA} (TERRACE_OPA).")


@cache
def _capabilities(program: str, *version: str) -> str:
    listed = subprocess.run([program, "capabilities", "--current", *version], capture_output=True, check=True, env={})
    capabilities = json.loads(listed.stdout)
    allowed = [builtin for builtin in capabilities["builtins"] if builtin["name"] not in FORBIDDEN]
    return json.dumps(capabilities | {"builtins": allowed, "allow_net": []})
