"""Reads a root module's environments from the names of its variable files and backend files."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field

from terrace_cli.importing.discovery import states
from terrace_cli.importing.discovery.checkout import Checkout, is_within, upwards
from terrace_cli.importing.discovery.modules import SAMPLES, Layout, Module
from terrace_hcl.text import Unreadable

VARIABLES = re.compile(r".*\.tfvars(\.json)?")
# The engine reads these by itself, if they lie in the root module's folder.
AUTOMATIC = re.compile(r"(terraform|.*\.auto)\.tfvars(\.json)?")
BACKEND = re.compile(r"(?i)(^|[-_./])(tf)?backends?([-_./]|$)")
ENDING = re.compile(r"(?i)\.(tfvars(\.json)?|hcl|conf|config|cfg|(tf)?backend)$")
SEPARATOR = re.compile("([-_.])")
# Words that say what a file is, and not which environment it is for.
FILLER = re.compile(
    r"(?i)envs?|environments?|(tf)?vars|variables|values|inputs|params|parameters|conf|configs?|configurations?"
    r"|settings|terraform|tofu|auto|secrets?|workspaces?|stages|"
)
BACKEND_WORDS = ("backend", "backends")
COMMON = re.compile(r"(?i)common|shared|globals?|defaults|base|all")

# The names that are left of a file's path, such as `prod` and `eu` for `envs/prod/eu.tfvars`.
Key = tuple[str, ...]


@dataclass
class Environment:
    key: Key = ()
    # The more general file comes first.
    variable_files: list[str] = field(default_factory=list)
    backend_files: list[str] = field(default_factory=list)
    has_own_backend_file: bool = False

    @property
    def name(self) -> str:
        """Empty for the default one."""
        return "" if self.key == ("default",) else "-".join(self.key)


class Environments:
    def __init__(self, checkout: Checkout, layout: Layout) -> None:
        self._checkout = checkout
        # By root module, each file with the part of its path that can name an environment.
        self._files: dict[str, dict[str, str]] = defaultdict(dict)
        self.unused: list[str] = []
        # A root module's own check reports those that the engine would read by itself.
        self.ignored = [
            path
            for path in checkout.ignored
            if (VARIABLES.fullmatch(path) or path.endswith(".tfbackend")) and is_within(path, checkout.start)
            if not (AUTOMATIC.fullmatch(posixpath.basename(path)) and posixpath.dirname(path) in layout.modules)
        ]
        owners = {*layout.modules, *(module.folder for module in layout.terragrunt)}
        self._roots_in: dict[str, list[Module]] = defaultdict(list)
        for root in layout.roots:
            for folder in upwards(root.folder):
                self._roots_in[folder].append(root)
        for folder, names in checkout.files.items():
            for path in (posixpath.join(folder, name) for name in names):
                if ENDING.search(path) and checkout.has(path):
                    owner = next((each for each in upwards(folder) if each in owners), None)
                    if owner is None:
                        self._find_owner(path)
                    elif not (owner == folder and AUTOMATIC.fullmatch(posixpath.basename(path))):
                        self._files[owner][path] = _below(owner, path)

    def of(self, root: Module) -> list[Environment]:
        """At least one. A file whose key begins that of others is shared by those, and is no environment itself."""
        files = {path: part for path, part in self._files[root.folder].items() if not _is_sample(part)}
        backends = {path for path, part in files.items() if self._is_for_backend(root, path, part)}
        keys = {
            path: _key(part, root, is_for_backend=path in backends)
            for path, part in files.items()
            if path in backends or VARIABLES.fullmatch(path)
        }
        # `shared` is an environment like any other if it has a state of its own.
        placed = {keys[path] for path in backends if states.names_a_state(self._checkout, path)}
        keys = {
            path: key if key in placed else tuple(name for name in key if not COMMON.fullmatch(name))
            for path, key in keys.items()
        }
        spellings = {_folded(key): key for _, key in sorted(keys.items(), key=lambda pair: pair[0] not in backends)}
        keys = {path: spellings[_folded(key)] for path, key in keys.items()}
        layers = {key[:length] for key in keys.values() for length in range(len(key))}
        local = {(name,) for name in states.local_workspaces(root)}
        ordered = sorted(keys, key=lambda path: (len(keys[path]), not _is_common(files[path]), path.count("/"), path))
        found = []
        for key in sorted((set(keys.values()) - layers) | local) or [()]:
            paths = [path for path in ordered if keys[path] == key[: len(keys[path])]]
            own = [path for path in paths if path in backends]
            rest = [path for path in paths if path not in backends]
            found.append(Environment(key, rest, own, any(keys[path] for path in own)))
        return found

    def _is_for_backend(self, root: Module, path: str, part: str) -> bool:
        """`backend` is also what people call a server, so the content counts too."""
        if path.endswith(("tfbackend", ".backend")):
            return True
        try:
            keys = states.read_settings(self._checkout, path).keys()
        except Unreadable:
            return bool(BACKEND.search(posixpath.basename(part)))
        are_variables = keys <= root.code.variables.keys()
        if BACKEND.search(part):
            return not are_variables or (states.is_partial(root) and bool(keys & states.OF_ONE_STATE))
        return not VARIABLES.fullmatch(path) and states.is_partial(root) and bool(keys & states.OF_ONE_STATE)

    def _find_owner(self, path: str) -> None:
        """For a file outside all code, as in `envs/prod.tfvars` beside `stack/`, or `vars/network/prod.tfvars`."""
        folder = posixpath.dirname(path)
        above = next((each for each in upwards(folder) if each in self._roots_in), "")
        part, roots = _below(above, path), self._roots_in.get(above, [])
        steps = ENDING.sub("", part).split("/")
        named = [root for root in roots if posixpath.basename(root.folder) in steps]
        if not (VARIABLES.fullmatch(part) or BACKEND.search(posixpath.basename(part)) or "backends" in steps):
            return
        if above == folder and BACKEND.search(part) and not _words(steps[0], BACKEND_WORDS):
            owners = [root for root in roots if states.is_partial(root)]
        elif len(named) == 1:
            owners = named
        else:
            # A folder such as `chart/` may be another tool's.
            owners = roots if len(roots) == 1 and (len(steps) == 1 or not _words(steps[0], BACKEND_WORDS)) else []
        for root in owners:
            self._files[root.folder][path] = part
        if not owners and not _is_sample(part) and is_within(path, self._checkout.start):
            self.unused.append(path)


def _below(folder: str, path: str) -> str:
    return path.removeprefix(f"{folder}/") if folder else path


def _is_sample(part: str) -> bool:
    *folders, name = part.split("/")
    words = [*folders, *SEPARATOR.split(name)]
    return any(SAMPLES.fullmatch(word) and word.lower() != "test" for word in words)


def _is_common(part: str) -> bool:
    return bool(COMMON.fullmatch(_words(ENDING.sub("", posixpath.basename(part)), BACKEND_WORDS)))


def _words(step: str, also: tuple[str, ...]) -> str:
    """Without the fillers, and with the separators that it had."""
    pieces = SEPARATOR.split(f"-{step}")[1:]
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return "".join(mark + word for mark, word in pairs if not FILLER.fullmatch(word) and word.lower() not in also)[1:]


def _key(part: str, root: Module, *, is_for_backend: bool) -> Key:
    # As in `prod.s3.tfbackend`.
    also, own_name = (*BACKEND_WORDS, root.code.backend) if is_for_backend else (), posixpath.basename(root.folder)
    names = (_words(step, also) for step in ENDING.sub("", part).split("/"))
    return tuple(dict.fromkeys(name for name in names if name and name != own_name))


def _folded(key: Key) -> Key:
    return tuple(SEPARATOR.sub("-", name.lower()) for name in key)
