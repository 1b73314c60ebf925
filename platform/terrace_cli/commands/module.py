"""`module publish`."""

import re
import tempfile
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from terrace_cli.commands.common import AsJson, ClientCommand, Commands, connect
from terrace_cli.errors import Problem
from terrace_cli.terminal import Screen

app = typer.Typer(cls=Commands, no_args_is_help=True, help="Publish private modules.")

ADDRESS = re.compile(r"(?P<tenant>[-a-z0-9]+)/(?P<module>[-\w]+/[-\w]+)")


@app.command(cls=ClientCommand)
def publish(
    address: Annotated[str, typer.Argument(metavar="TENANT/NAME/SYSTEM", help="Such as payments/network/aws.")],
    version: Annotated[str, typer.Argument(metavar="VERSION", help="Such as 1.4.0. A leading v is dropped.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The module's folder.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """Publish a folder as a version of a module. The same files again change nothing."""
    from terrace_cli.upload.archive import Tree

    if not (place := ADDRESS.fullmatch(address)):
        raise Problem("Name the module as TENANT/NAME/SYSTEM, such as payments/network/aws.")
    if not re.match("[0-9]", version := version.removeprefix("v")):
        raise Problem("Give a semantic version, such as 1.4.0.")
    client, tree = connect(), Tree(folder.resolve(), folder.resolve(), can_widen=False)
    path = f"tenants/{place['tenant']}/modules/{place['module']}/{quote(version, safe='')}/"
    with tempfile.TemporaryFile() as archive:
        tree.pack(tree.entries(), archive)
        published = client.send(path, archive, "application/gzip", method="PUT")
    Screen(as_json).result(published, [f"{published['source']} {published['version']} is published."])
