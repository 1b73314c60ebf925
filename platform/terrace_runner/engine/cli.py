"""The engine's commands."""

import json
import re
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from terrace_hcl.declarations import configuration_files
from terrace_hcl.text import quoted
from terrace_protocol.work import Work
from terrace_runner.commands import Commands, Result, ending
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.host_settings import with_own_hosts
from terrace_runner.engine.program import Program
from terrace_runner.engine.state import holds_resources
from terrace_runner.errors import Failed, Interrupted
from terrace_runner.reporting.diagnostics import errors_in
from terrace_runner.source.files import write_new
from terrace_runner.source.git import advice

# Those that a person would run too. Terrace's own, such as `show`, refuse options that these three share.
USERS_COMMANDS = ("init", "plan", "apply")
WORKSPACE_NAME = re.compile(rb"\b(terraform|tofu)\.workspace\b")
PLUGIN_DIR = re.compile(r"""-plugin-dir[= ]["']?([^\s"']+)""")


class EngineFailed(Failed):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


class Engine:
    # Set once it is chosen, which may take the source.
    program: Program

    def __init__(self, work: Work, folders: Folders, commands: Commands) -> None:
        self.environment: dict[str, str] = {}
        self._work, self._folders, self._commands = work, folders, commands
        # The value of `terraform.workspace`.
        self.workspace = work.workspace
        # Empty until init has set up the backend.
        self._workspace: dict[str, str] = {}
        self.exited_from_apply = False

    def fetch_module(self, name: str, *, must_succeed: bool = False) -> str:
        """Returns its folder. `get` also complains of missing arguments, which are not yet known."""
        result = self._run(["get", "-no-color"], quiet=True)
        folder = re.search(rf"^- {name} in (.+)$", result.output, re.MULTILINE)
        if must_succeed or not folder:
            if result.code:
                self._commands.log.write(result.output)
            _check("Fetching the module", result)
        return next((item["Dir"] for item in self.modules() if item["Key"] == name), folder[1] if folder else "")

    def modules(self) -> list[dict[str, str]]:
        """The engine's records of those that it has installed."""
        manifest = self._folders.main / ".terraform" / "modules" / "modules.json"
        return list(json.loads(manifest.read_bytes())["Modules"]) if manifest.exists() else []

    def for_script(self, environment: dict[str, str], command: str = "", options: Sequence[str] = ()) -> dict[str, str]:
        """With this, a script's plain `init`, `plan` or `apply` does what the built-in step would."""
        environment = environment | self._workspace
        if command:
            name = f"TF_CLI_ARGS_{command}"
            environment[name] = f"{environment.get(name, '')} {shlex.join(options)}".strip()
        return self._fit_for_apply(environment) if command == "apply" else environment

    def init_options(self, backend_config: dict[str, str], *options: str) -> list[str]:
        if backend_config:
            file = self._folders.access / "config.tfbackend"
            file.write_text("".join(f"{key} = {quoted(value)}\n" for key, value in backend_config.items()), "utf-8")
            options = (*options, f"-backend-config={file}")
        return ["-no-color", *options, *self._variables()]

    def init(self, options: list[str], environment: dict[str, str]) -> None:
        _check("init", self._run(["init", *options], environment=environment))

    def select_workspace(self) -> None:
        name = self.workspace
        if self.backend != "local" and name != "default":
            options = ["-no-color", *self._early(), name]
            if self._run(["workspace", "select", *options], quiet=True).code:
                _check("workspace new", self._run(["workspace", "new", *options]))
        self._workspace = {"TF_WORKSPACE": name}

    @property
    def backend(self) -> str:
        return str(self._backend_record()["type"])

    @property
    def backend_host(self) -> str:
        return str((self._backend_record().get("config") or {}).get("hostname") or "")

    def reads_workspace_name(self) -> bool:
        """Whether any module mentions `terraform.workspace`."""
        folders = {self._folders.main.resolve() / it for it in (".", *(module["Dir"] for module in self.modules()))}
        files = (file for it in folders if it.is_dir() for file in configuration_files(it, self.program.name))
        return any(WORKSPACE_NAME.search(file.read_bytes()) for file in files)

    def claim_state_file(self) -> Path:
        """Where the local backend keeps the state. A path outside the source is turned to the default one."""
        path, generation = self._state_file(), self._folders.generation.resolve()
        if path.is_relative_to(generation):
            return path
        if holds_resources(path):
            raise Failed(
                f"The path of the local backend, {path}, holds a state with resources. Terrace keeps the state, "
                "and would not use that one. Remove the file, or the path, if that is what you want."
            )
        # As `-backend-config` would leave it, without the cost of a second init.
        if self._record.exists():
            record = json.loads(self._record.read_bytes())
            record["backend"]["config"] |= {"path": None, "workspace_dir": None}
            write_new(self._record, json.dumps(record).encode())
        if not (path := self._state_file()).is_relative_to(generation):
            raise Failed("A symbolic link leads the state file out of the source. Terrace keeps the state: remove it.")
        return path

    def plan_options(self) -> list[str]:
        work = self._work
        options = ["-destroy"] if work.destroy else ["-refresh-only"] if work.refresh_only else []
        # A plan-only run must not make an approved apply fail on the lock of the workspace's own backend.
        options += ["-lock=false"] if work.plan_only else []
        options += [f"-target={address}" for address in work.targets]
        options += [f"-replace={address}" for address in work.replace]
        return ["-no-color", *options, *self._variables()]

    def plan(self) -> bool:
        """Saves the plan, and returns whether it has changes."""
        result = self._run(["plan", "-detailed-exitcode", "-out=tfplan", *self.plan_options()])
        # A crash exits with 2 as well, and leaves no plan.
        if result.code != 2 or not self._folders.plan_file.exists():
            _check("plan", result)
        return result.code == 2

    def install_providers(self, folder: Path, environment: dict[str, str]) -> None:
        """For another folder than the root module's. Of TF_CLI_ARGS, only a `-plugin-dir` outside the run counts."""
        given = " ".join(self.environment.get(name, "") for name in ("TF_CLI_ARGS", "TF_CLI_ARGS_init"))
        options = [f"-plugin-dir={path}" for path in PLUGIN_DIR.findall(given) if self._folders.is_apart(path)]
        arguments = [f"-chdir={folder}", "init", "-no-color", *options]
        _check("init", self._run(arguments, environment=environment, quiet=True))

    def show_plan(self, folder: Path | None = None) -> bytes:
        arguments = ["show", "-no-color", "-json", *self._early(terraform=(1, 15))]
        if folder:
            return self._read([*arguments, str(self._folders.plan_file.resolve())], folder)
        return self._read([*arguments, "tfplan"])

    def pull_state(self) -> bytes:
        return self._read(["state", "pull", "-no-color", *self._early(terraform=(1, 15))])

    def apply_options(self) -> list[str]:
        # A saved plan has its values, except the ephemeral ones. Older engines refuse any.
        if self.program.since(tofu=(1, 11)):
            return ["-no-color", *self._variables()]
        return [
            "-no-color",
            *(self._variables(self._folders.ephemeral) if self.program.since(terraform=(1, 10)) else []),
        ]

    def apply(self) -> None:
        self.environment = self._fit_for_apply(self.environment)
        # Both out of the root module, where `fileset` would find a file that it did not find during the plan.
        aside = self._folders.plan_file.rename(self._folders.root / "tfplan")
        backup = [f"-backup={self._folders.root / 'tfstate.backup'}"] if self.backend == "local" else []
        try:
            self._apply([*self.apply_options(), *backup, str(aside)])
        finally:
            with suppress(OSError):
                aside.rename(self._folders.plan_file)

    def record_outputs(self) -> None:
        """Changes nothing but the state."""
        targets = [f"-target={address}" for address in self._work.targets]
        self._apply(["-no-color", "-refresh-only", "-auto-approve", *targets, *self._variables()])

    def _apply(self, arguments: list[str]) -> None:
        self.exited_from_apply = False
        result = self._run(["apply", *arguments], changes_things=True)
        self.exited_from_apply = result.code in (0, 1)
        if result.code not in (0, 1):
            raise Interrupted(f"The engine died during the apply, with {ending(result.code)}.")
        if result.code and result.stopped_by:
            raise result.stopped_by
        _check("apply", result)

    def _fit_for_apply(self, environment: dict[str, str]) -> dict[str, str]:
        if self.program.since(terraform=(1, 10)) and not self.program.since(terraform=(1, 11)):
            # This series refuses a TF_VAR_ that differs from the plan, even one that was overridden.
            return {name: value for name, value in environment.items() if not name.startswith("TF_VAR_")}
        return environment

    def _state_file(self) -> Path:
        config, name = self._backend_record().get("config") or {}, self.workspace
        named = f"{config.get('workspace_dir') or 'terraform.tfstate.d'}/{name}/terraform.tfstate"
        path = (config.get("path") or "terraform.tfstate") if name == "default" else named
        return (self._folders.main / path).resolve()

    def _variables(self, *folders: Path) -> list[str]:
        folders = folders or (self._folders.variables, self._folders.ephemeral)
        return [f"-var-file={file}" for folder in folders for file in sorted(folder.glob("*"))]

    def _early(self, **also_since: tuple[int, int]) -> list[str]:
        """OpenTofu evaluates variables in backends, encryption and module sources, so every command needs them.

        Terraform does for `const` variables, and its `workspace` commands take none.
        """
        return self._variables() if self.program.since(tofu=(1, 8), **also_since) else []

    @property
    def _record(self) -> Path:
        """The engine's own record of the backend, after init."""
        return self._folders.main / ".terraform" / "terraform.tfstate"

    def _backend_record(self) -> dict[str, Any]:
        record = json.loads(self._record.read_bytes()) if self._record.exists() else {}
        return record.get("backend") or {"type": "local"}

    def _read(self, arguments: Sequence[str], folder: Path | None = None) -> bytes:
        with tempfile.TemporaryFile(dir=self._folders.root) as printed:
            _check(arguments[0], self._run([f"-chdir={folder}", *arguments] if folder else arguments, stdout=printed))
            printed.seek(0)
            return printed.read()

    def _run(
        self,
        arguments: Sequence[str],
        *,
        environment: dict[str, str] | None = None,
        stdout: IO[bytes] | None = None,
        quiet: bool = False,
        changes_things: bool = False,
    ) -> Result:
        argv, module = [self.program.path, *arguments], self._folders.main.resolve()
        env = with_own_hosts(self.environment | self._workspace | (environment or {}), self._folders)
        if arguments[0] not in USERS_COMMANDS:
            env = {name: value for name, value in env.items() if not name.startswith("TF_CLI_ARGS")}
        return self._commands.run(argv, module, env, stdout=stdout, quiet=quiet, changes_things=changes_things)


def _check(command: str, result: Result) -> None:
    if result.code:
        cause = first_error(result.output) or f"the engine ended with {ending(result.code)}."
        raise EngineFailed(f"{command} failed: {cause} {advice(result.output)}".strip(), result.output)


def first_error(output: str) -> str:
    """The first diagnostic on one line: its summary, its place and its first paragraph."""
    errors = errors_in(output)
    # OpenTofu announces that it cannot read a remote state, and gives the cause in an error of its own.
    announcements = {f"{error.address}: Unable to read remote state" for error in errors}
    errors = [error for error in errors if error.summary not in announcements]
    if not errors:
        return ""
    first = errors[0]
    place = f" ({first.file} line {first.line})" if first.file else ""
    paragraphs = (text for text in first.detail.split("\n\n") if text.strip() and not text.lstrip("\n").startswith(" "))
    detail = " ".join(next(paragraphs, "").split())[:600]
    more = f"The log has {len(errors) - 1} more." if len(errors) > 1 else ""
    return " ".join(filter(None, [f"{first.summary.rstrip('.')}{place}.", detail, more]))
