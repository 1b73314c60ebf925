"""A workspace in the making for one root module, whether it was discovered or an atlantis.yaml lists it."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from terrace_cli.importing.discovery import states
from terrace_cli.importing.discovery.checkout import Checkout
from terrace_cli.importing.discovery.engines import TITLES
from terrace_cli.importing.discovery.environments import AUTOMATIC
from terrace_cli.importing.discovery.modules import Module
from terrace_cli.importing.drafting.draft import Draft
from terrace_cli.importing.drafting.shared import TENANT_MAY_NEED_MORE
from terrace_cli.importing.outcomes import ImportResult, Unconvertible
from terrace_cli.importing.reading.fields import Field
from terrace_hcl.text import Unreadable

MOST_NAMED = 5


class Candidate:
    def __init__(self, name: str, module: Module, outcome: ImportResult) -> None:
        self.name, self.module, self.outcome, self.checkout = name, module, outcome, module.checkout
        self.draft, self.origin = Draft(name, ""), Field(None, "", outcome.findings)
        self.git: dict[str, Any] = {"url": self.checkout.url, "ref": self.checkout.ref, "path": module.folder}
        self.variable_files: list[str] = []
        # What `-backend-config` would give.
        self.backend: states.Settings = {}
        # The input variables that are known to have a value.
        self.values: states.Settings = {}
        for path in map(module.path, sorted(filter(AUTOMATIC.fullmatch, module.names), key=lambda n: ".auto." in n)):
            self.values |= self._read(self.at(path), path)

    @property
    def workspace(self) -> str:
        return str(self.draft.get("workspace", "default"))

    def at(self, path: str) -> Field:
        return Field(None, path, self.outcome.findings)

    def add_variable_file(self, origin: Field, path: str) -> states.Settings:
        """Returns what it sets."""
        self.variable_files = [*(other for other in self.variable_files if other != path), path]
        values = self._read(origin, path) if self.module.files else {}
        self.values |= values
        return values

    def add_backend_file(self, origin: Field, path: str) -> None:
        self.backend |= self._read(origin, path)

    def check(self) -> None:
        """Reports what the code says that a run would lack."""
        module = self.module
        states.carry_settings(self.draft, self.origin, module, self.backend)
        if not module.files:
            return
        for path in module.broken_files:
            self.at(path).remark("blocker", "cannot be parsed, and may hide a backend. The engine's validate says why")
        if module.code.encrypts_state and module.code.backend == "local":
            self.origin.remark("blocker", "encrypts a local state. Terrace encrypts states itself: decrypt it first")
        states.report_place(self.origin, module, self.backend, self.workspace, self.name)
        for name in sorted(file.name for file in (self.checkout.root / module.folder).iterdir()):
            if AUTOMATIC.fullmatch(name) and name not in module.names:
                message = "is ignored by git, so no run sees it. Set its values on the workspace"
                self.at(module.path(name)).remark("blocker", message)
        paths = [*module.files, *self.variable_files]
        if self.checkout.is_git and (new := [path for path in paths if path in self.checkout.untracked]):
            self.origin.remark("todo", f"Commit and push {listed(new)}: a run fetches the repository")
        given = {*self.values, *(item["key"].removeprefix("TF_VAR_") for item in self.draft.get("variables", []))}
        if unset := [name for name in module.required_variables if name not in given]:
            self.origin.remark("todo", f"Nothing sets {listed(unset)}. Add variables or a variable set")

    def finish(self) -> None:
        draft = self.draft
        draft.set("git", self.origin, {key: value for key, value in self.git.items() if value})
        draft.set("tfvarsPaths", self.origin, self.variable_files)
        # A state that is not found would otherwise be built a second time, under a tenant that applies unattended.
        draft.set("approval", self.origin, {"required": 1})
        self.outcome.manifest = draft.manifest({"name": self.name}, self.origin)
        self.outcome.comment = self._summary()

    def _summary(self) -> str:
        code, spec = self.module.code, self.draft.spec
        parts = [f"{title} {spec[key]}" for engine, title in TITLES.items() if (key := f"{engine}Version") in spec]
        if self.module.files:
            parts.append("state in Terrace" if code.backend == "local" else f"state in its {code.backend} backend")
        return ", ".join([self.module.folder or ".", *parts])

    def _read(self, origin: Field, path: str) -> states.Settings:
        name = "" if origin.path == path else f"{path} "
        if not self.checkout.has(path):
            origin.remark("blocker", f"{name}is not in the checkout, or git ignores it. Commit it, or set its values")
            return {}
        try:
            return states.read_settings(self.checkout, path)
        except Unreadable as error:
            origin.remark("blocker", f"{name}cannot be read: {error}")
            return {}


def finish_all(candidates: list[Candidate]) -> None:
    by_state: dict[Hashable, list[Candidate]] = defaultdict(list)
    for item in candidates:
        item.check()
        by_state[states.identity(item.module, item.backend, item.workspace, item.values)].append(item)
    for group in (group for state, group in by_state.items() if state is not None and len(group) > 1):
        for item in group:
            others = listed([other.name for other in group if other is not item])
            item.origin.remark(
                "danger",
                f"Nothing shows that its state differs from that of {others}. Each would destroy the other's resources",
            )
            item.origin.remark("blocker", "Set workspace or backendConfig as you run it now, or drop this manifest")
    for item in candidates:
        try:
            item.finish()
        except Unconvertible as error:
            item.outcome.fail(error.finding)


def general_advice(checkout: Checkout, outcome: ImportResult) -> None:
    """What holds for every workspace is said once."""
    origin = Field(None, "", outcome.findings)
    origin.remark("todo", f"Each plan waits for a person, by approval in the result. {TENANT_MAY_NEED_MORE}")
    origin.remark("todo", "Give the tenant credentials for the repository, the backends and the providers")
    origin.remark("differs", "A version or backendConfig in the result is a copy: it does not follow the repository")
    if checkout.had_credentials:
        origin.remark("differs", "The repository's address is printed without its credentials")
    if not checkout.is_ref_given and checkout.default_branch not in ("", checkout.ref):
        message = f"The workspaces follow {checkout.ref}. For the default branch, add --ref {checkout.default_branch}"
        origin.remark("todo", message)


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
