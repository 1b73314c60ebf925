import sys
from pathlib import Path
from typing import Annotated

import typer

from terrace_cli.commands import inventory, login, module, moving, planning, policy, runs, state, workspaces
from terrace_cli.commands.common import ClientCommand, Commands
from terrace_cli.errors import Problem

app = typer.Typer(cls=Commands, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (login.login, login.logout, planning.plan, planning.apply, runs.approve, runs.reject, state.output):
    app.command(cls=ClientCommand)(command)
app.command("import", cls=ClientCommand)(moving.import_manifests)
app.command("import hcp", cls=ClientCommand)(moving.import_hcp)
app.command(cls=ClientCommand)(moving.discover)
app.add_typer(workspaces.app, name="workspaces")
app.add_typer(runs.app, name="runs")
app.add_typer(state.app, name="state")
app.add_typer(inventory.app, name="inventory")
app.add_typer(policy.app, name="policy")
app.add_typer(module.app, name="module")


@app.callback()
def main() -> None:
    """Terrace runs Terraform and OpenTofu for many teams."""


@app.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 8000,
    data: Annotated[Path, typer.Option(metavar="DIR", help="Where the database, keys and logs live.")] = Path(
        ".terrace"
    ),
    https_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Also serve HTTPS, which the stock CLI needs.")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Add two tenants with example workspaces.")] = False,
    kubeconfig: Annotated[Path | None, typer.Option(metavar="FILE", help="Run Jobs in this cluster.")] = None,
    runner_url: Annotated[str | None, typer.Option(metavar="URL", help="Where runner pods reach this server.")] = None,
    runner_image: Annotated[str | None, typer.Option(metavar="IMAGE", help="The image of runner pods.")] = None,
) -> None:
    """Run all of Terrace on this machine, until Ctrl-C."""
    from terrace_cli.local.up import Cluster, run_up

    try:
        run_up(
            port,
            data,
            demo=demo,
            cluster=Cluster.from_options(kubeconfig, runner_url, runner_image),
            https_port=https_port,
        )
    except (Problem, OSError) as problem:
        print(f"terrace: {problem}", file=sys.stderr)
        raise typer.Exit(1) from None
