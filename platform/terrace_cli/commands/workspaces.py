"""`workspaces list`."""

from itertools import islice
from typing import Annotated

import typer

from terrace_cli import terminal
from terrace_cli.commands.common import AsJson, ClientCommand, Commands, connect
from terrace_cli.terminal import Screen

app = typer.Typer(cls=Commands, no_args_is_help=True, help="List workspaces.")


@app.command("list", cls=ClientCommand)
def list_workspaces(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="Each must be in the name, description or tenant.")
    ] = None,
    tenant: Annotated[str, typer.Option(metavar="NAME", help="List only this tenant's.")] = "",
    status: Annotated[str, typer.Option(help="List only those in this status, such as Failed.")] = "",
    only: Annotated[str, typer.Option(metavar="CONDITION", help="Such as drifted or suspended.")] = "",
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Also KEY for any value, or !KEY. Repeatable.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="List at most this many. Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the workspaces of all your tenants."""
    query = {"q": " ".join(words or []), "tenant": tenant, "status": status, "only": only}
    found = list(
        islice(connect().rows("workspaces/", {**query, "label": label or [], "limit": min(limit or 500, 500)}), limit)
    )
    found.sort(key=lambda row: (row["tenant"], row["name"]))
    rows = [
        (
            f"{row['tenant']}/{row['name']}",
            row["shownStatus"],
            ",".join(
                f"{key}={value}" if value else key for key, value in sorted(row["spec"].get("labels", {}).items())
            ),
            row["spec"].get("description", ""),
        )
        for row in found
    ]
    Screen(as_json).result(found, terminal.table([("WORKSPACE", "STATUS", "LABELS", "DESCRIPTION"), *rows]))
