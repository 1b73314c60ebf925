"""Everything before the plan: the engine, access, the source, the variables and init."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from terrace_hcl.declarations import Declaration, Declarations, read_declarations
from terrace_masking.redactor import occurring
from terrace_masking.spellings import SHORTEST_PART, pieces_of
from terrace_protocol.calls import CodeCall
from terrace_protocol.work import Work
from terrace_runner.client.server import Server
from terrace_runner.commands import Commands
from terrace_runner.disk.folders import Folders
from terrace_runner.engine.choice import Choice, claimed_engine, repositorys_engine
from terrace_runner.engine.cli import Engine
from terrace_runner.engine.host_settings import note_own_hosts
from terrace_runner.engine.initialization import Initialization, password_in
from terrace_runner.engine.lock_file import LockFile
from terrace_runner.engine.mirror import write_cli_config
from terrace_runner.engine.own_host import OwnHost
from terrace_runner.engine.program import obtain_program
from terrace_runner.engine.shipped import ShippedEngine
from terrace_runner.errors import Failed
from terrace_runner.fresh.bundle_rules import check_links, clear_engines_folder
from terrace_runner.hooks.tasks import Tasks
from terrace_runner.source import earlier_code
from terrace_runner.source.backends import foreign_backends
from terrace_runner.source.git import commit_in
from terrace_runner.source.git_access import grant_git_access
from terrace_runner.source.root_module import add_settings, adopt_root_module, check_has_code, fetch_root_module, link
from terrace_runner.source.wrapper import Wrapper
from terrace_runner.variables import candidates
from terrace_runner.variables.candidates import Candidate
from terrace_runner.variables.environment import Environment
from terrace_runner.variables.resolution import Variables


class Preparation:
    def __init__(
        self, work: Work, folders: Folders, server: Server, commands: Commands, tasks: Tasks, shipped: ShippedEngine
    ) -> None:
        self._work, self._folders, self._server, self._commands, self._tasks = work, folders, server, commands, tasks
        self.redactor = commands.log.redactor
        self.redactor.add_given(
            [*(item["registryToken"] or "" for item in work.host_credentials), *map(password_in, work.proxies.values())]
        )
        self.environment = Environment(work, folders, self.redactor)
        note_own_hosts(work, folders, OwnHost(server, folders, commands.log).start())
        write_cli_config(work, folders)
        self.environment.add(grant_git_access(work, folders, commands.log))
        self.engine = Engine(work, folders, commands)
        self._shipped, self._reported = shipped, (work.engine["name"], list[str]())
        self.choice = Choice("", "")
        self.wrapper: Wrapper | None = None
        self._from_bundle = work.phase == "apply"
        # As the code declares them.
        self.outputs: dict[str, Declaration] = {}
        # As it was before the plan, from Terrace or from the workspace's own backend.
        self.fetched_state = b""

    def run_added(self, task: str) -> None:
        self._tasks.run_added(task, self.environment, self.engine.for_script)

    def replaced(self, task: str, options: list[str], extra: dict[str, str] | None = None) -> bool:
        """Runs the scripts that replace an engine command, if any. The engine gets that task's environment."""
        adjust = partial(self.engine.for_script, command=task, options=options)
        done = self._tasks.run_instead(task, self.environment, lambda env: adjust(env | (extra or {})))
        self.engine.environment = self.environment.of(task)
        return done

    def fetch_source(self) -> str:
        """Returns the commit, if the source has one."""
        work, folders, scripted = self._work, self._folders, bool(self._work.scripts("setup"))
        if scripted or work.code_from or "module" in work.source:
            self._use(claimed_engine(work))
        if scripted and work.is_check:
            # For the credentials that it may hand on. What it fetches may never have been applied.
            self._run_setup_script()
            scripted = False
        if work.code_from:
            earlier_code.unpack(work, folders, self._server, self.redactor, only_values=scripted)
            self._commands.log.write(
                f"Using the {'values' if scripted else 'code'} of run {work.code_from['number']}.\n"
            )
            if not scripted:
                self._from_bundle = True
                self.wrapper = Wrapper(work, folders, self._commands) if folders.is_wrapped else None
                return str(work.code_from["commit"])
        if scripted:
            self._run_setup_script()
            adopt_root_module(work, folders, self.redactor)
            self._complete_root_module("After the setup script, TFO_MAIN_MODULE")
            return ""
        folders.source.mkdir()
        self.engine.environment = self.environment.of("setup")
        if "module" in work.source:
            self.wrapper = Wrapper(work, folders, self._commands)
            return self.wrapper.fetch(self.engine, self._report)
        commit = fetch_root_module(work, folders, self._server, self._commands, self.engine.environment)
        self._complete_root_module(f"The folder {folders.main.resolve().relative_to(folders.source.resolve())}")
        return commit

    def _complete_root_module(self, what: str) -> None:
        work, module = self._work, self._folders.main.resolve()
        try:
            choice = repositorys_engine(work, self._server, self._folders.package.resolve(), module)
        except Failed:
            self._report(read_declarations(module, "tofu"))
            raise
        self._report(read_declarations(module, choice.name), choice.name)
        check_has_code(module, what, choice.name)
        add_settings(work, module)
        self._use(choice)

    def _use(self, choice: Choice) -> None:
        before, self.choice = self.choice, choice
        if choice == before:
            return
        program = obtain_program(choice.name, choice.version, self._folders, self._server, self._shipped)
        for earlier in self._folders.programs.iterdir():
            earlier.unlink()
        (self._folders.programs / program.name).symlink_to(program.path)
        self._commands.log.write(f"Using {program}{choice.file and f', as {choice.file} says'}.\n")
        self.engine.program = program

    def _report(self, declared: Declarations, engine: str = "") -> list[str]:
        """Returns the backends that may hold the state. The server learns of them at once, in case the run fails."""
        backends = sorted(set(foreign_backends(self._work, declared, self._cloud_hostname)) - {"local"})
        known_engine, known_backends = self._reported
        found = (engine or known_engine, sorted({*known_backends, *backends}))
        if found != self._reported and self._work.phase == "plan" and not self._work.compare:
            self._server.call("POST", "code", CodeCall(engine=found[0], backends=found[1]))
            self._reported = found
        return backends

    @property
    def _cloud_hostname(self) -> str:
        return self.environment.of("init").get("TF_CLOUD_HOSTNAME", "")

    def _run_setup_script(self) -> None:
        self._folders.source.mkdir()
        link(self._folders.main, self._folders.source)
        self._tasks.run_instead("setup", self.environment, self.engine.for_script)

    def choose_variables(self, *, final: bool) -> Variables:
        """Until it is final, a script may yet give what is missing."""
        if self.wrapper and (self._from_bundle or self._work.tasks):
            self.wrapper.read_again()
        environment = self.environment.variables("plan", next(iter(self._work.scripts("plan")), None))
        declared = self.wrapper.declarations if self.wrapper else self._declarations()
        self.outputs = declared.outputs
        variables = self._resolve(declared, environment, lenient=not final)
        if final:
            self._server.call("POST", "variables", variables.report(environment, self.redactor))
        if final and (missing := variables.missing):
            raise Failed(f"No value for required variable{'s' if len(missing) > 1 else ''}: {', '.join(missing)}.")
        variables.write(self._folders.variables, ephemeral=False)
        variables.write(self._folders.ephemeral, ephemeral=True)
        if self.wrapper:
            self.wrapper.complete(variables.passed, later=variables.missing)
        return variables

    def restore(self) -> None:
        """The bundle has the code and the planned values. Only the ephemeral ones are read again."""
        if self._work.distrusts_bundle:
            clear_engines_folder(self._folders)
            check_links(self._folders)
            self.environment.drop_handed_on()
        self._use(claimed_engine(self._work))
        declared = self._declarations()
        self.outputs = declared.outputs
        if self._folders.is_wrapped:
            self.wrapper = Wrapper(self._work, self._folders, self._commands)
        if any(declaration.flag("ephemeral") for declaration in declared.variables.values()):
            variables = self._resolve(declared, self.environment.variables("apply"), lenient=False)
            variables.write(self._folders.ephemeral, ephemeral=True)

    def init(self, fetch_state: Callable[[], bytes]) -> None:
        # A script or the spec may have added one since the source was fetched.
        self._report(read_declarations(self._folders.main.resolve(), self.engine.program.name))
        initialization = Initialization(self._work, self._folders, self._server, self.engine, self._commands)
        initialization.run(self.replaced, fetch_state, self._cloud_hostname, from_bundle=self._from_bundle)

    def secrets_for_server(self, variables: Variables, unmarked: set[str]) -> list[str]:
        """Those that it has already, or that are in the plan. Environment variables from the pod stay in the pod."""
        in_plan = [item for key, item in variables.passed.items() if item.sensitive and not variables.is_ephemeral(key)]
        secrets = [item.value for item in in_plan if len(item.value) >= SHORTEST_PART]
        secrets += [
            *unmarked,
            *self._work.credentials.values(),
            *(item.get("value", "") for item in self._work.variables if item["sensitive"]),
        ]
        if self.engine.backend != "local":
            # The server cannot search a backend's state, so each run hands on the earlier secrets that it still holds.
            secrets += occurring(self._work.redact, self.fetched_state)
        return sorted({part.replace("\x00", "") for secret in secrets for part in pieces_of(secret)} - {""})

    def versions(self) -> dict[str, list[dict[str, str]]]:
        """Of the providers and modules that init has installed."""
        locked, root = LockFile.of(self._folders.main.resolve()).versions, self._folders.main.resolve()
        modules = [
            {
                "name": module["Key"],
                "source": self.redactor.redact(re.sub("(?<=://)[^/]*@|(?<=sshkey=)[^&]*", "", module["Source"])),
                "version": module.get("Version") or _commit_of(root, module),
            }
            for module in sorted(self.engine.modules(), key=lambda module: module["Key"])
            if module["Key"]
        ]
        providers = [{"source": source, "version": locked[source] or ""} for source in sorted(locked)]
        return {"providers": providers, "modules": modules}

    def _declarations(self) -> Declarations:
        return read_declarations(self._folders.module.resolve(), self.engine.program.name)

    def _resolve(self, declared: Declarations, environment: list[Candidate], *, lenient: bool) -> Variables:
        if self._work.code_from:
            offered = earlier_code.offers(self._work, self._folders, environment, declared)
        else:
            offered = candidates.for_inputs(self._work, self._folders, environment, lenient=lenient)
        self.redactor.add_given(item.value for item in offered if item.sensitive)
        variables = Variables(declared, offered, self.wrapper.needed_in_root if self.wrapper else set())
        self.redactor.add_marked(part for secret in variables.secrets() for part in pieces_of(secret))
        return variables


def _commit_of(root: Path, module: dict[str, str]) -> str:
    """Empty unless the engine cloned it."""
    return commit_in(root / ".terraform" / "modules" / module["Key"])
