"""The variables, outputs and settings that a module declares."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from terrace_hcl.outline import Attribute, Block, attributes_in, blocks_in, outline, unescaped
from terrace_hcl.text import Unreadable, json_pairs, load_hcl_json
from terrace_hcl.tfvars import Assignment, from_attribute, from_json_value

SUFFIXES = {"terraform": (".tf", ".tf.json"), "tofu": (".tf", ".tf.json", ".tofu", ".tofu.json")}
UNENCRYPTED = re.compile(r"""(\$\{)?\s*method(\.unencrypted\b|\["unencrypted"\])""")


@dataclass
class Declaration:
    arguments: dict[str, Assignment] = field(default_factory=dict)

    def flag(self, name: str) -> bool:
        return self.text_of(name) == "true"

    def text_of(self, name: str) -> str:
        return self.arguments[name].value if name in self.arguments else ""

    @property
    def default_replaces_null(self) -> bool:
        return "default" in self.arguments and "nullable" in self.arguments and not self.flag("nullable")

    @property
    def takes_hcl(self) -> bool:
        """Whether the engine parses a TF_VAR_ value for it, instead of taking it as it is."""
        return self.text_of("type") not in ("", "string", "number", "bool")


@dataclass
class Declarations:
    variables: dict[str, Declaration] = field(default_factory=dict)
    outputs: dict[str, Declaration] = field(default_factory=dict)
    # False if a file could not be read whole. The engine will then say what is wrong with it.
    complete: bool = True
    # In the order in which they override each other. A `cloud` block counts as one.
    backends: list[str] = field(default_factory=list)
    # The `hostname` of each, if that is a plain string.
    backend_hosts: list[str] = field(default_factory=list)
    # The arguments of the last backend.
    backend_settings: dict[str, Assignment] = field(default_factory=dict)
    # The kinds of its top-level blocks, such as `resource`.
    blocks: set[str] = field(default_factory=set)
    module_sources: list[str] = field(default_factory=list)
    required_versions: list[str] = field(default_factory=list)
    # The method that OpenTofu is to write this module's own state with, such as `method.aes_gcm.main`.
    state_method: str = ""
    # Whether it has an `encryption` block, which may be for the saved plan alone.
    has_encryption: bool = False
    # The types of that block's key providers and methods.
    encryption_types: set[str] = field(default_factory=set)

    @property
    def backend(self) -> str:
        return self.backends[-1] if self.backends else "local"

    @property
    def local_modules(self) -> list[str]:
        return [source for source in self.module_sources if source.startswith(("./", "../"))]

    @property
    def encrypts_state(self) -> bool:
        return bool(self.state_method) and not UNENCRYPTED.match(self.state_method)


def configuration_files(module: Path, engine: str) -> list[Path]:
    """In the engine's order: override files last, and a .tofu file instead of its .tf twin."""
    files = {file.name: file for file in module.iterdir() if file.name.endswith(SUFFIXES[engine]) and file.is_file()}
    hidden = {".tf".join(name.rsplit(".tofu", 1)) for name in files if name.endswith((".tofu", ".tofu.json"))}
    names = [name for name in files if name not in hidden and not name.startswith(".")]
    return [files[name] for name in sorted(names, key=lambda name: (is_override(name), name))]


def read_declarations(module: Path, engine: str) -> Declarations:
    return declarations_in(configuration_files(module, engine))


def declarations_in(files: Iterable[Path]) -> Declarations:
    found = Declarations()
    for file in files:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        for kind, name, arguments in (_in_json if file.suffix == ".json" else _in_hcl)(text, found):
            declared = found.variables if kind == "variable" else found.outputs
            declared.setdefault(name, Declaration()).arguments |= {item.key: item for item in arguments}
    return found


def is_override(name: str) -> bool:
    stem = name.removesuffix(".json").rpartition(".")[0]
    return stem == "override" or stem.endswith("_override")


def _in_hcl(text: str, found: Declarations) -> Iterator[tuple[str, str, list[Assignment]]]:
    try:
        for block in (item for item in outline(text) if isinstance(item, Block)):
            found.blocks.add(block.name)
            if block.name == "terraform":
                _settings_in_hcl(block.body, found)
            elif block.name == "module":
                arguments = attributes_in(block.body)
                found.module_sources += [item.string for item in arguments if item.name == "source" and item.string]
            elif block.name in ("variable", "output") and block.labels:
                yield block.name, block.labels[0], [from_attribute(item) for item in attributes_in(block.body)]
    except Unreadable:
        found.complete = False


def _settings_in_hcl(body: str, found: Declarations) -> None:
    for item in outline(body):
        if isinstance(item, Attribute):
            found.required_versions += [item.string] if item.name == "required_version" and item.string else []
        elif item.name in ("backend", "cloud"):
            found.backends.append("".join(item.labels) or item.name)
            found.backend_settings = {each.name: from_attribute(each) for each in attributes_in(item.body)}
            hosts = [each.string for each in attributes_in(item.body) if each.name == "hostname"]
            found.backend_hosts.append(next(filter(None, hosts), ""))
        elif item.name == "encryption":
            found.has_encryption = True
            typed = (each.labels[0] for each in outline(item.body) if isinstance(each, Block) and each.labels)
            found.encryption_types.update(map(unescaped, typed))
            for argument in (each for target in blocks_in(item.body, "state") for each in attributes_in(target.body)):
                if argument.name == "method":
                    found.state_method = argument.expression


def _settings_in_json(settings: Any, found: Declarations) -> None:
    for key, value in json_pairs(settings):
        if key == "required_version":
            found.required_versions.append(str(value))
        elif key in ("backend", "cloud"):
            for name, body in json_pairs(value) if key == "backend" else [(key, value)]:
                found.backends.append(name)
                found.backend_settings = {each: from_json_value(each, item) for each, item in json_pairs(body)}
                host = dict(json_pairs(body)).get("hostname")
                found.backend_hosts.append(host if isinstance(host, str) and "${" not in host else "")
        elif key == "encryption":
            found.has_encryption = True
            typed = [blocks for kind, blocks in json_pairs(value) if kind in ("key_provider", "method")]
            found.encryption_types.update(name for name, _ in json_pairs(typed))
            for name, method in json_pairs([target for kind, target in json_pairs(value) if kind == "state"]):
                if name == "method":
                    found.state_method = str(method)


def _in_json(text: str, found: Declarations) -> Iterator[tuple[str, str, list[Assignment]]]:
    try:
        document = load_hcl_json(text)
    except ValueError:
        found.complete = False
        return
    for kind, blocks in json_pairs(document):
        found.blocks.add(kind)
        if kind == "terraform":
            _settings_in_json(blocks, found)
        elif kind == "module":
            arguments = json_pairs([call for _, call in json_pairs(blocks)])
            found.module_sources += [value for key, value in arguments if key == "source" and isinstance(value, str)]
        elif kind in ("variable", "output"):
            for name, block in json_pairs(blocks):
                yield kind, name, [from_json_value(key, value) for key, value in json_pairs(block)]
