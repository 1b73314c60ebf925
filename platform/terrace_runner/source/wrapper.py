"""The root module around a `module` source. Its name, `operator`, is part of every address in the state."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from terrace_hcl.declarations import Declarations, read_declarations
from terrace_hcl.text import quoted
from terrace_protocol.work import WRAPPED_CALL, Work
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.cli import Engine
from terrace_runner.errors import Failed
from terrace_runner.source.files import place_files, write_new
from terrace_runner.source.git import Git, commit_in, unambiguous_source
from terrace_runner.source.root_module import add_settings, check_has_code, link

NAME = WRAPPED_CALL
CALL_FILE, OUTPUTS_FILE = "terrace_module.tf", "terrace_outputs.tf"


def checkout_of(work: Work, folders: Folders) -> Path:
    """Where the source is downloaded to."""
    return folders.source / ".terraform" / "modules" / NAME if "module" in work.source else folders.source


class Wrapper:
    def __init__(self, work: Work, folders: Folders, commands: Commands) -> None:
        self._work, self._folders, self._commands, self._log = work, folders, commands, commands.log
        self._own, self._wrapped = Declarations(), Declarations()
        # A script that replaces the plan runs once, so it cannot try these first.
        self._listed = None if work.scripts("plan") else work.listed_outputs
        # A check exports what the applied run did.
        self._applied_outputs = (folders.source / OUTPUTS_FILE).read_bytes() if work.is_check else None

    def fetch(self, engine: Engine, report_backends: Callable[[Declarations], list[str]]) -> str:
        """Returns the commit, if the module came from git."""
        work, folders, source = self._work, self._folders, self._work.source["module"]["source"]
        is_local = source.startswith(("./", "../"))
        link(folders.main, folders.source)
        if is_local:
            place_files(work, folders.source, self._log.redactor)
        add_settings(work, folders.source, wrapper=True)
        self._own = read_declarations(folders.source, work.engine["name"])
        git = Git(folders.source, folders, self._commands, engine.environment)
        folders.fetched_source.write_text(unambiguous_source(source, git), encoding="utf-8")
        self._write_call([])
        module = folders.source / engine.fetch_module(NAME)
        package = folders.source if is_local else checkout_of(work, folders)
        if not module.is_dir():
            raise Failed(f"The module {source} has no such folder.")
        if not is_local and not (folders.source / ".terraform" / "modules" / "modules.json").exists():
            # Terraform 1.15 forgets a download whose arguments are missing, and init would replace it, files and all.
            declared = read_declarations(module, work.engine["name"]).variables
            self._write_call([], placeholders=[key for key in declared if "default" not in declared[key].arguments])
            engine.fetch_module(NAME, must_succeed=bool(work.files))
        if work.files and not is_local:
            if package.is_symlink():
                raise Failed(f"Files cannot be placed in {source}, which is linked instead of copied.")
            place_files(work, package, self._log.redactor)
        check_has_code(module, f"The module {source}", work.engine["name"])
        link(folders.module, module)
        link(folders.package, package)
        self._wrapped = read_declarations(module, work.engine["name"])
        if (ignored := report_backends(self._wrapped)) and not (self._own.backends or work.has_state):
            raise Failed(
                f"The module declares the {min(ignored)} backend, which counts only in a root module. "
                'Use a `git` source, or set `backend`: to that one, or to `backend "local" {}` for a new state here.'
            )
        commit = commit_in(package)
        self._log.write(f"Fetched {source}{commit and f' at {commit}'}.\n")
        return commit

    def read_again(self) -> None:
        """For code that came from a bundle, or that a script may have changed. `complete` must follow."""
        for name in (CALL_FILE, OUTPUTS_FILE):
            (self._folders.source / name).unlink(missing_ok=True)
        self._own = read_declarations(self._folders.source, self._work.engine["name"])
        self._wrapped = read_declarations(self._folders.module.resolve(), self._work.engine["name"])

    @property
    def declarations(self) -> Declarations:
        """The module's variables, and any that `providersConfig` declares."""
        variables = self._wrapped.variables | self._own.variables
        return Declarations(variables, self._wrapped.outputs, self._wrapped.complete and self._own.complete)

    def complete(self, keys: Iterable[str], *, later: Iterable[str]) -> None:
        """Pass on the variables that have a value, or must get one later, and export the outputs."""
        self._write_call({*keys, *later, *self._own.variables} & self._wrapped.variables.keys())
        self._write_outputs()

    def export_all(self) -> bool:
        """Returns whether it had only the outputs of an adopted state. An apply leaves the state with all."""
        if self._listed is None:
            return False
        self._listed = None
        self._write_outputs()
        self._log.write("\nPlanning again with all of the module's outputs, under its own names. That plan counts.\n")
        return True

    @property
    def needed_in_root(self) -> set[str]:
        return set(re.findall(r"\bvar\.([-\w]+)", f"{self._work.providers_config}\n{self._work.backend}"))

    def check_against(self, really_declared: set[str]) -> None:
        if overlooked := sorted(really_declared - self._wrapped.outputs.keys()):
            raise Failed(f"Terrace could not read the declaration of the output {', '.join(overlooked)}.")

    def _write_outputs(self) -> None:
        declared = {name: output for name, output in self._wrapped.outputs.items() if not output.flag("ephemeral")}
        exported = {name: name for name in declared} if self._listed is None else self._listed
        blocks = (
            f"output {quoted(key)} {{\n  value = module.{NAME}.{name}\n"
            f"  sensitive = {str(declared[name].flag('sensitive')).lower()}\n}}\n"
            for key, name in exported.items()
            if name in declared and key not in self._own.outputs
        )
        text = "".join(blocks).encode() if self._applied_outputs is None else self._applied_outputs
        write_new(self._folders.source / OUTPUTS_FILE, text)

    def _write_call(self, keys: Iterable[str], placeholders: Iterable[str] = ()) -> None:
        module, text = self._work.source["module"], ""
        if self._folders.fetched_source.exists():
            module = module | {"source": self._folders.fetched_source.read_text(encoding="utf-8")}
        arguments = [f"{name} = {quoted(module[name])}" for name in ("source", "version") if module[name]]
        arguments += [f"{key} = null" for key in placeholders]
        for key in sorted(keys):
            arguments.append(f"{key} = var.{key}")
            if key not in self._own.variables:
                flags = [
                    name for name in ("sensitive", "ephemeral", "const") if self._wrapped.variables[key].flag(name)
                ]
                text += f"variable {quoted(key)} {{\n" + "".join(f"  {name} = true\n" for name in flags) + "}\n"
        text += f'module "{NAME}" {{\n' + "".join(f"  {argument}\n" for argument in arguments) + "}\n"
        write_new(self._folders.source / CALL_FILE, text.encode())
