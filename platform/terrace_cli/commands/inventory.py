"""`inventory`."""

from typing import Annotated

import typer

from terrace_cli import terminal
from terrace_cli.commands.common import AsJson, ClientCommand, Commands, Limit, connect
from terrace_cli.errors import Problem
from terrace_cli.terminal import Screen, note

app = typer.Typer(cls=Commands, no_args_is_help=True, help="Find who uses what, at which version.")

Words = Annotated[list[str] | None, typer.Argument(metavar="[WORD]...", help="List only what matches all of these.")]
InTenant = Annotated[str, typer.Option(metavar="NAME", help="Search only this tenant. Default: all of yours.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print every match as CSV, whatever the limit.")]


def _add(kind: str, summary: str, *columns: str) -> None:
    @app.command(kind, cls=ClientCommand, help=summary)
    def search(
        words: Words = None, tenant: InTenant = "", limit: Limit = 100, as_csv: AsCsv = False, as_json: AsJson = False
    ) -> None:
        if as_csv and as_json:
            raise Problem("Choose either --csv or --json.")
        client, query = connect(), {"q": " ".join(words or []), "tenant": tenant}
        if as_csv:
            for piece in client.stream(f"inventory/{kind}/export/", query):
                terminal.exact(piece)
            return
        found = client.first_rows(f"inventory/{kind}/", limit + 1, **query)
        rows = [
            (f"{row['tenant']}/{row['workspace']}", *map(row.get, columns), "partly applied" * row.get("partial", 0))
            for row in found[:limit]
        ]
        Screen(as_json).result(found[:limit], terminal.table([("WORKSPACE", *map(str.upper, columns), ""), *rows]))
        if len(found) > limit:
            note("There are more. Raise --limit, or use --csv.")


_add("resources", "List the resources that workspaces manage.", "address")
_add("modules", "List the modules that workspaces call, and their own sources.", "source", "version", "call")
_add("providers", "List the providers that workspaces were applied with.", "source", "version")
_add("engines", "List the engine that each workspace was applied with.", "source", "version")
