import sys
from pathlib import Path
from typing import Annotated

import typer

from terrace_cli.commands import login, planning, policy, runs, state
from terrace_cli.commands.common import ClientCommand, Commands
from terrace_cli.errors import Problem

app = typer.Typer(cls=Commands, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (login.login, login.logout, planning.plan, planning.apply, runs.approve, runs.reject, state.output):
    app.command(cls=ClientCommand)(command)
app.add_typer(runs.app, name="runs")
app.add_typer(state.app, name="state")
app.add_typer(policy.app, name="policy")


@app.callback()
def main() -> None:
    """Terrace runs Terraform and OpenTofu for many teams."""


@app.command("import", cls=ClientCommand)
def import_manifests(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="YAML or JSON files, or - for standard input.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the manifests and the report as one object.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 3 if the report lists a blocker.")] = False,
) -> None:
    """Convert another operator's manifests, and report on standard error what did not carry over."""
    # Pydantic and the specs would slow the start of every other command.
    from terrace_cli.importing.conversion import convert
    from terrace_cli.importing.outcomes import json_report, manifests, report

    outcomes = convert(("standard input" if name == "-" else name, _content(name)) for name in files)
    # A manifest is UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write((json_report if as_json else manifests)(outcomes).encode())
    sys.stdout.flush()
    if not as_json:
        sys.stderr.write(report(outcomes))
    levels = {finding.level for outcome in outcomes for finding in outcome.findings}
    raise typer.Exit(1 if "error" in levels else 3 if strict and "blocker" in levels else 0)


@app.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 8000,
    data: Annotated[Path, typer.Option(metavar="DIR", help="Where the database, keys and logs live.")] = Path(
        ".terrace"
    ),
    demo: Annotated[bool, typer.Option("--demo", help="Add two tenants with example workspaces.")] = False,
    kubeconfig: Annotated[Path | None, typer.Option(metavar="FILE", help="Run Jobs in this cluster.")] = None,
    runner_url: Annotated[str | None, typer.Option(metavar="URL", help="Where runner pods reach this server.")] = None,
    runner_image: Annotated[str | None, typer.Option(metavar="IMAGE", help="The image of runner pods.")] = None,
) -> None:
    """Run all of Terrace on this machine, until Ctrl-C."""
    from terrace_cli.local.up import Cluster, run_up

    try:
        run_up(port, data, demo=demo, cluster=Cluster.from_options(kubeconfig, runner_url, runner_image))
    except (Problem, OSError) as problem:
        print(f"terrace: {problem}", file=sys.stderr)
        raise typer.Exit(1) from None


def _content(name: str) -> bytes | OSError:
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        return error
