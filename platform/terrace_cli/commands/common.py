import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from terrace_cli.api.client import Client
from terrace_cli.api.finding import workspaces_like
from terrace_cli.api.logins import chosen_login
from terrace_cli.errors import Code, Problem
from terrace_cli.terminal import Screen, note

COMPLETION_SECONDS = 3
JSON_FLAGS = ("--json", "-json")
# The parser's exit code for a wrong command line.
USAGE = 2
# The key in a context's `meta` for the options that have values, as typed and in order.
IN_ORDER = "terrace.options"
LONG = re.compile(r"-[a-z][-a-z]+")
TRUE = ("1", "t", "T", "true", "TRUE", "True")
FALSE = ("0", "f", "F", "false", "FALSE", "False")


def connect(seconds: float = 120) -> Client:
    return Client(chosen_login(), seconds)


def complete_workspace(incomplete: str) -> list[str]:
    try:
        return workspaces_like(connect(COMPLETION_SECONDS), incomplete)
    except (Problem, OSError):
        return []


AsJson = Annotated[bool, typer.Option(*JSON_FLAGS, help="Print JSON. Other text goes to standard error.")]
InWorkspace = Annotated[
    str,
    typer.Option(
        "--workspace",
        "-w",
        envvar="TERRACE_WORKSPACE",
        metavar="TENANT/NAME",
        autocompletion=complete_workspace,
        help="The workspace. If you have only one tenant, NAME is enough.",
    ),
]
Comment = Annotated[str, typer.Option(metavar="TEXT", help="A comment for the audit log.")]
Confirm = Annotated[str, typer.Option(metavar="NAME", help="Confirm a destructive plan with the workspace's name.")]
Limit = Annotated[int, typer.Option(min=1, help="List at most this many.")]


@contextmanager
def _usage_is_an_error(arguments: list[str]) -> Iterator[None]:
    """2 would pass for a plan with changes."""
    wants_json = any(flag in arguments or f"{flag}=true" in arguments for flag in JSON_FLAGS)
    try:
        yield
    except Exception as error:
        if getattr(error, "exit_code", None) == USAGE and hasattr(error, "format_message"):
            error.exit_code = Code.ERROR  # type: ignore[attr-defined]
            Screen(wants_json).result({"error": error.format_message(), "exitCode": Code.ERROR.value})
        raise


class Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _usage_is_an_error(args):
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # `import` takes files, so it cannot be the group of `import hcp`.
        if len(args) > 1 and (both := " ".join(args[:2])) in self.commands:
            args = [both, *args[2:]]
        with _usage_is_an_error(args):
            return super().resolve_command(ctx, args)


class ClientCommand(TyperCommand):
    """Ends every failure with a line of text, an exit code and, if asked for, JSON."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _usage_is_an_error(args):
            args, ctx.meta[IN_ORDER] = read_options(ctx, args)
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Problem as error:
            problem = error
        except BrokenPipeError:
            raise
        except OSError as error:
            problem = Problem(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except UnicodeEncodeError:
            problem = Problem("An argument or a path is not valid UTF-8.")
        except KeyboardInterrupt:
            problem = Problem("Stopped by Ctrl-C.", Code.CTRL_C)
        note(f"terrace: {problem}")
        Screen(ctx.params["as_json"]).result({"error": str(problem), "exitCode": problem.code.value})
        raise typer.Exit(problem.code)


def read_options(context: Any, arguments: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Adds what the engine's command line has and Click's lacks: `-flag=false`, and one order across all options.

    Returns the arguments as Click takes them, and each option that has a value, as typed and in order.
    """
    parameters = context.command.get_params(context)
    known = {name: item for item in parameters if isinstance(item, TyperOption) for name in item.opts}
    groups: list[list[str]] = []
    values, rest = [], iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        option, group = known.get(name), [argument]
        if argument == "--":
            group += rest
        elif option and not option.is_flag:
            if not equals and (following := next(rest, None)) is not None:
                group.append(value := following)
            values.append((name, value))
        elif option and value in TRUE:
            group = [name]
        elif option and value in FALSE:
            groups, group = [earlier for earlier in groups if known.get(earlier[0]) is not option], []
        elif not option and LONG.fullmatch(name) and name[:2] not in known and not context.resilient_parsing:
            # Click would take -no-color for a row of one-letter options, and name only the first.
            context.fail(f"No such option: {name}")
        groups += [group] if group else []
    return [argument for group in groups for argument in group], values
