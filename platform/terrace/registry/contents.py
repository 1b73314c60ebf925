"""What a version's page shows, read once when it is published."""

import re
import tempfile
from pathlib import Path

from terrace.core.schema import Reply, storable
from terrace.registry.archives import Archive
from terrace_hcl.declarations import Declaration, Declarations, read_declarations
from terrace_hcl.private_files import CODE_ENDINGS
from terrace_hcl.text import quoted

README = re.compile(r"readme(\.md|\.markdown)?", re.IGNORECASE)
MOST_README_BYTES = 256 * 1024
MOST_CODE_BYTES = 2 * 1024 * 1024
MOST_DECLARATIONS = 2000
LONGEST_TEXT = 4000


class ModuleInput(Reply):
    name: str
    type: str
    """As the code writes it. Empty if it names none."""
    description: str
    required: bool
    sensitive: bool
    default: str | None
    """In HCL. Null if the input is required or sensitive."""


class ModuleOutput(Reply):
    name: str
    description: str
    sensitive: bool


class Contents(Reply):
    readme: str
    """Markdown as its author wrote it, which is untrusted text."""
    inputs: list[ModuleInput]
    outputs: list[ModuleOutput]
    complete: bool
    """False if some code was too large or malformed to read. Inputs and outputs may then be missing."""


def contents_of(archive: Archive) -> Contents:
    top = [path for path in archive.files if "/" not in path]
    readme = max(filter(README.fullmatch, top), key=len, default=None)
    text = archive.open(readme).read(MOST_README_BYTES).decode("utf-8-sig", "replace") if readme else ""
    found = _declarations(archive, [path for path in top if path.endswith(CODE_ENDINGS)])
    inputs, outputs = (list(each.items())[:MOST_DECLARATIONS] for each in (found.variables, found.outputs))
    return Contents(
        readme=storable(text),
        # A file that could not be read may be the one that marks an input as sensitive.
        inputs=[_input(name, declared, shows_default=found.complete) for name, declared in inputs],
        outputs=[
            ModuleOutput(name=_short(name), description=_text(declared, "description"), sensitive=_is_secret(declared))
            for name, declared in outputs
        ],
        complete=found.complete and max(len(found.variables), len(found.outputs)) <= MOST_DECLARATIONS,
    )


def _declarations(archive: Archive, names: list[str]) -> Declarations:
    if sum(archive.files[name].size for name in names) > MOST_CODE_BYTES:
        return Declarations(complete=False)
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            Path(folder, name).write_bytes(archive.open(name).read())
        try:
            return read_declarations(Path(folder), "tofu")
        except (ValueError, RecursionError):
            return Declarations(complete=False)


def _input(name: str, declared: Declaration, *, shows_default: bool) -> ModuleInput:
    default, is_secret = declared.arguments.get("default"), _is_secret(declared)
    shown = default if shows_default and not is_secret else None
    return ModuleInput(
        name=_short(name),
        type=_text(declared, "type"),
        description=_text(declared, "description"),
        required=default is None,
        sensitive=is_secret,
        default=_short(shown.value if shown.hcl else quoted(shown.value)) if shown else None,
    )


def _is_secret(declared: Declaration) -> bool:
    return any(declared.text_of(flag) not in ("", "false") for flag in ("sensitive", "ephemeral"))


def _text(declared: Declaration, argument: str) -> str:
    return _short(declared.text_of(argument).strip())


def _short(text: str) -> str:
    return storable(text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…")
