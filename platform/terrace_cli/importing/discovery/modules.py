"""Which folders hold code, and which of those are root modules."""

import posixpath
import re
from dataclasses import dataclass
from functools import cache, cached_property

from terrace_cli.importing.discovery.checkout import Checkout, is_within, upwards
from terrace_hcl.declarations import Declarations, configuration_files, declarations_in
from terrace_hcl.private_files import CODE_ENDINGS
from terrace_hcl.version_files import UnknownEngine, nearest_requests

TERRAGRUNT_FILES = {"terragrunt.hcl", "terragrunt.hcl.json", "terragrunt.stack.hcl"}
TERRAGRUNT_SOURCE = re.compile(r'\bsource\s*=\s*"(?:(?P<top>\$\{get_repo_root\(\)\}/+)|(?=\.))(?P<path>[^"?]*)')
TERRAGRUNT = (
    "is Terragrunt's, which Terrace does not run. Keep it where it runs now, or give the folder a plain root module "
    "with the same backend and inputs"
)
SHARED = re.compile(r"(?i)(.*[-_.])?modules?")
SAMPLES = re.compile(r"(?i)[_.]?(examples?|samples?|templates?|tests?|fixtures?|test[-_]?(data|fixtures))")
STAGES = re.compile(r"(?i)dev(elopment)?|prod(uction)?|prd|stag(e|ing)|stg|qa|uat|live")
# A shared module has no use for these.
OF_A_ROOT = re.compile(r".*\.(tfvars(\.json)?|tfbackend|tfstate)")
USES_WORKSPACE = re.compile(rb"(?m)^(?![ \t]*(#|//)).*\b(terraform|tofu)\.workspace\b")
AT_WORK = {"resource", "module", "data", "output", "import", "removed"}


@dataclass
class Module:
    checkout: Checkout
    folder: str
    # The engine, if something outside the checkout names it.
    told_engine: str = ""

    def path(self, name: str) -> str:
        return posixpath.join(self.folder, name)

    @property
    def names(self) -> list[str]:
        return self.checkout.files.get(self.checkout.real(self.folder) or self.folder, [])

    @property
    def is_terragrunt(self) -> bool:
        return not TERRAGRUNT_FILES.isdisjoint(self.names)

    @cached_property
    def files(self) -> list[str]:
        """Those that the engine reads, in its order."""
        place = self.checkout.root / self.folder
        if not (any(name.endswith(CODE_ENDINGS) for name in self.names) and place.is_dir()):
            return []
        paths = (self.path(file.name) for file in configuration_files(place, self._reader()))
        return list(filter(self.checkout.has, paths))

    @cached_property
    def code(self) -> Declarations:
        return self._declared(self.files)

    @property
    def broken_files(self) -> list[str]:
        return [] if self.code.complete else [path for path in self.files if not self._declared([path]).complete]

    @cached_property
    def calls(self) -> set[str]:
        places = (self.checkout.real(self.path(source.replace("\\", "/"))) for source in self.code.local_modules)
        return {place for place in places if place is not None}

    @cached_property
    def uses_workspaces(self) -> bool:
        """Whether its code, or that of a local module below it, reads the name of the engine's workspace."""
        pending, seen = [self], {self.folder}
        while pending:
            module = pending.pop()
            if module.mentions_workspace:
                return True
            pending += [module_at(self.checkout, folder) for folder in module.calls - seen]
            seen |= module.calls
        return False

    @cached_property
    def mentions_workspace(self) -> bool:
        return any(
            b".workspace" in text and USES_WORKSPACE.search(text) for text in map(self.checkout.read, self.files)
        )

    @property
    def required_variables(self) -> list[str]:
        return [name for name, variable in self.code.variables.items() if "default" not in variable.arguments]

    def _declared(self, paths: list[str]) -> Declarations:
        try:
            return declarations_in(self.checkout.root / path for path in paths)
        except (OSError, ValueError, RecursionError):
            return Declarations(complete=False)

    def _reader(self) -> str:
        """Terraform overlooks .tofu files, and OpenTofu prefers them."""
        if self.told_engine or not any(".tofu" in name for name in self.names):
            return self.told_engine or "tofu"
        try:
            requests = nearest_requests(self.checkout.root, self.checkout.root / self.folder)
        except UnknownEngine:
            return "tofu"
        has_tf = any(name.endswith((".tf", ".tf.json")) for name in self.names)
        return "terraform" if has_tf and [item.engine for item in requests] == ["terraform"] else "tofu"


@cache
def module_at(checkout: Checkout, folder: str) -> Module:
    """Read once, however many call it."""
    return Module(checkout, folder)


class Layout:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        every = [module_at(checkout, folder) for folder in sorted(checkout.files)]
        self.terragrunt = [module for module in every if module.is_terragrunt]
        self.modules = {module.folder: module for module in every if module.files and not module.is_terragrunt}
        self.roots: list[Module] = []
        # Called by other code, and so in no doubt.
        self.called: list[str] = []
        # By folder, why it was taken for no root module.
        self.left_out = {module.folder: TERRAGRUNT for module in self.terragrunt}
        self._called = {place for module in self.modules.values() for place in module.calls - {module.folder}}
        self._wrapped = {place for module in self.terragrunt for place in _wrapped_by(module)}
        self._linked = {
            real
            for module in self.modules.values()
            for real in map(checkout.real, module.files)
            if real and posixpath.dirname(real) != module.folder
        }
        self._beside_stages = {
            posixpath.dirname(folder)
            for module in self.modules
            for folder in _prefixes(module)
            if STAGES.fullmatch(posixpath.basename(folder))
        }
        for module in self.modules.values():
            self._sort(module)

    def _sort(self, module: Module) -> None:
        code, folder = module.code, module.folder
        has_own_files = any(map(OF_A_ROOT.fullmatch, module.names))
        has_backend = code.backend != "local" or "path" in code.backend_settings
        # Modules that are written for Terragrunt have an empty backend block.
        has_state = has_backend and (bool(code.backend_settings) or has_own_files or code.backend == "cloud")
        # Whoever starts the search inside such a folder means it.
        start = self._checkout.start if is_within(folder, self._checkout.start) else ""
        above = {posixpath.basename(each): each for each in _prefixes(folder) if len(each) > len(start)}
        samples = [name for name, each in above.items() if SAMPLES.fullmatch(name) and not self._is_stage(each, module)]
        shared = [name for name in above if SHARED.fullmatch(name)]
        if folder in self._wrapped or (folder in self._called and not has_state):
            self.called.append(folder)
        elif samples:
            self.left_out[folder] = f"lies in {samples[0]}/. If it is in use, run terrace discover on this folder"
        elif shared and not has_state:
            self.left_out[folder] = f"lies in {shared[0]}/, and names no state of its own"
        elif self._linked.issuperset(module.files) and not has_own_files and not (has_state and code.blocks & AT_WORK):
            self.left_out[folder] = "holds only files that other folders link to"
        elif has_backend or has_own_files or not code.complete:
            self.roots.append(module)
        elif not code.blocks & AT_WORK:
            self.left_out[folder] = "declares no resource, module or output"
        elif module.required_variables and "provider" not in code.blocks and not self._has_values_below(folder):
            self.left_out[folder] = "looks like a shared module: it needs variables, and has no backend or provider"
        else:
            self.roots.append(module)

    def _is_stage(self, folder: str, module: Module) -> bool:
        """`test` is also the name of an environment."""
        parent, name = posixpath.split(folder)
        return name.lower() == "test" and (parent in self._beside_stages or module.code.backend != "local")

    def _has_values_below(self, folder: str) -> bool:
        return any(
            is_within(other, folder) and other not in self.modules and any(map(OF_A_ROOT.fullmatch, names))
            for other, names in self._checkout.files.items()
        )


def _prefixes(folder: str) -> list[str]:
    return upwards(folder)[-2::-1]


def _wrapped_by(unit: Module) -> set[str]:
    """The local modules that its configuration names plainly."""
    paths = [path for name in TERRAGRUNT_FILES if unit.checkout.has(path := unit.path(name))]
    text = "".join(unit.checkout.read(path).decode(errors="replace") for path in paths)
    sources = (
        found["path"] if found["top"] else unit.path(found["path"]) for found in TERRAGRUNT_SOURCE.finditer(text)
    )
    return {place for place in map(unit.checkout.real, sources) if place is not None}
