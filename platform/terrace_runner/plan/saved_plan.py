"""Reads the engine's saved plan, a zip file, for what its JSON form leaves out."""

import io
import re
import shlex
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from terrace_protocol.calls import PlanOptions
from terrace_runner.errors import Failed

# Fields of the protocol buffer in the member `tfplan`. Only OpenTofu has exclusions.
TARGETS, EXCLUSIONS, BACKEND, REPLACEMENTS, MODE = 5, 6, 13, 16, 17
BACKEND_TYPE = 1
NORMAL_MODE, DESTROY_MODE, REFRESH_MODE = 0, 1, 2
VARINT, LENGTH_DELIMITED = 0, 2
# An encrypted plan has no fields to read, so its options count, and what the engine printed about it.
PARTIAL_OPTION = re.compile(r"""(^|[\s"'])--?(target|exclude|refresh-only(?!=false)|destroy(?!=false))""")
PARTIAL_NOTICE = re.compile("Resource targeting is in effect|This is a refresh-only plan|still matches the config")


def member_of(plan_file: Path, name: str) -> bytes:
    """Empty for an encrypted plan, which is no zip file."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(plan_file) as plan:
        return plan.read(name)
    return b""


def is_partial(plan_file: Path, environment: dict[str, str], printed: str, *, destroy: bool) -> bool:
    """Whether the plan does less than, or other than, a run without options would."""
    if not (fields := dict(_fields(member_of(plan_file, "tfplan")))):
        return bool(PARTIAL_OPTION.search(_arguments(environment)) or PARTIAL_NOTICE.search(printed))
    is_other_mode = fields.get(MODE, NORMAL_MODE) != (DESTROY_MODE if destroy else NORMAL_MODE)
    return TARGETS in fields or EXCLUSIONS in fields or is_other_mode


def options_of(plan_file: Path, environment: dict[str, str]) -> PlanOptions:
    """What the plan was made with, however the engine was told."""
    fields = list(_fields(member_of(plan_file, "tfplan"))) or list(_fields_asked_for(_arguments(environment)))

    def texts(wanted: int) -> list[str]:
        values = (value for number, value in fields if number == wanted)
        return [value.decode(errors="replace") for value in values if isinstance(value, bytes)]

    mode = dict(fields).get(MODE)
    return {
        "destroy": mode == DESTROY_MODE,
        "refreshOnly": mode == REFRESH_MODE,
        "targets": texts(TARGETS),
        "excludes": texts(EXCLUSIONS),
        "replace": texts(REPLACEMENTS),
    }


def _arguments(environment: dict[str, str]) -> str:
    return f"{environment.get('TF_CLI_ARGS', '')} {environment.get('TF_CLI_ARGS_plan', '')}"


def _fields_asked_for(arguments: str) -> Iterator[tuple[int, int | bytes]]:
    """Those that an encrypted plan must have."""
    lists = {"target": TARGETS, "exclude": EXCLUSIONS, "replace": REPLACEMENTS}
    modes = {"destroy": DESTROY_MODE, "refresh-only": REFRESH_MODE}
    with suppress(ValueError):
        words = iter(shlex.split(arguments))
        for word in words:
            name, _, value = word.lstrip("-").partition("=")
            if field := lists.get(name.removesuffix("-file")):
                yield field, (value or next(words, "")).encode()
            elif name in modes and value.lower() not in ("0", "f", "false"):
                yield MODE, modes[name]


def backend_of(plan_file: Path) -> str:
    """The type of the backend that the apply will use, whatever the code says. Empty if the plan names none."""
    # Protocol buffers merge a message that is repeated.
    parts = (value for number, value in _fields(member_of(plan_file, "tfplan")) if number == BACKEND)
    found = dict(_fields(b"".join(part for part in parts if isinstance(part, bytes)))).get(BACKEND_TYPE)
    return found.decode(errors="replace") if isinstance(found, bytes) else ""


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Each field's number, with its value. A plan has no fields of fixed width."""
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        number, wire_type = divmod(_varint(stream), 8)
        if wire_type not in (VARINT, LENGTH_DELIMITED):
            raise Failed("The saved plan has a field that Terrace cannot read.")
        value = _varint(stream)
        yield number, stream.read(value) if wire_type == LENGTH_DELIMITED else value


def _varint(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte - 0x80 + (_varint(stream) << 7)
