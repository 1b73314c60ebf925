"""Everything before the plan: the engine, access, the source, the variables and init."""

import shutil
from dataclasses import replace
from urllib.parse import urlsplit

from terrace_runner import candidates, references
from terrace_runner.commands import Commands
from terrace_runner.declarations import Declarations, read_declarations
from terrace_runner.engine import Engine
from terrace_runner.environment import base_environment, use_proxies, with_variables
from terrace_runner.errors import Failed
from terrace_runner.git_access import grant_git_access
from terrace_runner.mirror import provider_mirror, write_cli_config
from terrace_runner.program import obtain_program
from terrace_runner.redaction import SHORTEST_FOUND, parts_of
from terrace_runner.server import Server
from terrace_runner.source import fetch_root_module
from terrace_runner.variables import Variables
from terrace_runner.work import Folders, Work
from terrace_runner.wrapper import Wrapper


class Preparation:
    def __init__(self, work: Work, folders: Folders, server: Server, commands: Commands, shipped_engine: str) -> None:
        self._work, self._folders, self._server, self._commands = work, folders, server, commands
        self._redactor = commands.log.redactor
        self._environment_variables = list(candidates.given(work, environment=True))
        self._redactor.add_given(
            [
                *(item.value for item in self._environment_variables if item.sensitive),
                *(item["registryToken"] or "" for item in work.host_credentials),
                *map(_password, work.proxies.values()),
            ]
        )
        use_proxies(work)
        write_cli_config(work, folders)
        self._base = base_environment(work, folders) | grant_git_access(work, folders, self._redactor)
        program = obtain_program(work, folders, server, shipped_engine)
        commands.log.write(f"Using {program}.\n")
        self.engine = Engine(
            program, work, folders, commands, with_variables(self._base, self._environment_variables, work)
        )
        self.wrapper = Wrapper(work, folders, commands.log) if "module" in work.source else None

    def fetch_source(self) -> str:
        self._folders.source.mkdir()
        if self.wrapper:
            return self.wrapper.fetch(self.engine)
        return fetch_root_module(self._work, self._folders, self._commands, self.engine.environment)

    def choose_variables(self) -> Variables:
        variables = self._resolve(self.wrapper.declarations if self.wrapper else self._declarations())
        self._server.call("POST", "variables", variables.report(self._environment_variables, self._redactor))
        if variables.missing:
            raise Failed(
                f"No value for required variable{'s' * (len(variables.missing) > 1)}: {', '.join(variables.missing)}."
            )
        variables.write(self._folders.variables, ephemeral=False)
        variables.write(self._folders.ephemeral, ephemeral=True)
        if self.wrapper:
            self.wrapper.complete(variables.passed)
        return variables

    def restore_variables(self) -> None:
        """The bundle has the planned values. Only the ephemeral ones are read again."""
        declared = self._declarations()
        if any(declaration.flag("ephemeral") for declaration in declared.variables.values()):
            self._resolve(declared).write(self._folders.ephemeral, ephemeral=True)

    def init(self, *options: str) -> None:
        config = {}
        for setting in self._work.backend_config:
            if (value := references.value_of(setting)) is not None:
                config[setting["key"]] = value
                self._redactor.add_given([value] if setting.get("sensitive") else [])
                self._redactor.add_given([_password(value)])
        with provider_mirror(self._work, self._folders, self._server) as environment:
            self.engine.init(config, environment, *options)
        shutil.rmtree(self._folders.access)

    def renew_credentials(self, credentials: dict[str, str]) -> None:
        """A credential can be rotated, and a file rewritten, while the plan waits."""
        variables = list(candidates.given(replace(self._work, credentials=credentials), environment=True))
        self._redactor.add_given(item.value for item in variables if item.sensitive)
        self.engine.environment = with_variables(self._base, variables, self._work)

    def secrets_for_server(self, variables: Variables) -> list[str]:
        """Those that it has already, or that are in the plan. Environment variables from the pod stay in the pod."""
        in_plan = [item for key, item in variables.passed.items() if item.sensitive and not variables.is_ephemeral(key)]
        secrets = [item.value for item in in_plan if len(item.value) >= SHORTEST_FOUND]
        secrets += [
            *self._work.credentials.values(),
            *(item.get("value", "") for item in self._work.variables if item["sensitive"]),
        ]
        return sorted({part.replace("\x00", "") for secret in secrets for part in parts_of(secret)} - {""})

    def _declarations(self) -> Declarations:
        return read_declarations(self._folders.module.resolve(), self._work.engine["name"])

    def _resolve(self, declared: Declarations) -> Variables:
        offered = candidates.for_inputs(self._work, self._folders, self._environment_variables)
        self._redactor.add_given(item.value for item in offered if item.sensitive)
        variables = Variables(declared, offered, self.wrapper.needed_in_root if self.wrapper else set())
        self._redactor.add_found(part for secret in variables.secrets() for part in parts_of(secret))
        return variables


def _password(address: str) -> str:
    try:
        return urlsplit(address).password or ""
    except ValueError:
        return ""
