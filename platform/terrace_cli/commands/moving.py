"""The commands for moving in. They import late, since Pydantic would slow the start of every other command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from terrace_cli.commands.common import AsJson, connect
from terrace_cli.errors import Code
from terrace_cli.terminal import Screen

if TYPE_CHECKING:
    from terrace_cli.importing.outcomes import ImportResult

WithReport = Annotated[bool, typer.Option("--json", help="Print the manifests and the report as one object.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit with 3 if the report lists a blocker.")]
Url = Annotated[
    str, typer.Option("--url", metavar="URL", help="The repository's address. Default: the checkout's remote.")
]
Ref = Annotated[
    str, typer.Option("--ref", metavar="REF", help="The branch or tag to follow. Default: the checkout's branch.")
]


def import_manifests(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="YAML or JSON files, or - for standard input.")],
    url: Url = "",
    ref: Ref = "",
    as_json: WithReport = False,
    strict: Strict = False,
) -> None:
    """Convert an atlantis.yaml or another operator's manifests, and report what did not carry over."""
    from terrace_cli.importing.conversion import convert

    contents = (("standard input" if name == "-" else name, _content(name)) for name in files)
    _print(convert(contents, url, ref), as_json=as_json, strict=strict)


def import_hcp(
    hostname: Annotated[str, typer.Option(metavar="HOST", help="The host of HCP Terraform or Terraform Enterprise.")],
    organization: Annotated[str, typer.Option(metavar="NAME", help="The organization to copy.")],
    tenant: Annotated[str, typer.Option(metavar="NAME", help="The tenant to copy it into. You must be its admin.")],
    apply: Annotated[bool, typer.Option("--apply", help="Copy. Without it, nothing changes on either side.")] = False,
    lock: Annotated[bool, typer.Option("--lock", help="Lock each workspace in HCP before reading its state.")] = False,
    auto_apply: Annotated[
        bool, typer.Option("--auto-apply", help="Restore auto-apply, once you have seen the first plans.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy an organization from HCP Terraform, and report what is left to do."""
    from terrace_cli.importing.hcp.copying import copy_organization
    from terrace_cli.importing.hcp.destination import Destination
    from terrace_cli.importing.hcp.hcp_api import HcpApi

    destination = Destination(connect(), tenant, writes=apply)
    with HcpApi(hostname) as source:
        report = copy_organization(source, organization, destination, lock=lock, auto_apply=auto_apply)
    Screen(as_json).result(report.as_json(), report.lines())
    raise typer.Exit(Code.ERROR if report.has_errors else Code.OK)


def discover(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A checkout, or a folder in one.")] = Path(),
    url: Url = "",
    ref: Ref = "",
    as_json: WithReport = False,
    strict: Strict = False,
) -> None:
    """Print a manifest for each root module and environment, and report what is left to do."""
    from terrace_cli.importing.discovery import discover as discovery
    from terrace_cli.importing.discovery.checkout import Checkout

    _print(discovery.discover(Checkout(folder, url, ref)), as_json=as_json, strict=strict)


def _print(outcomes: "list[ImportResult]", *, as_json: bool, strict: bool) -> None:
    from terrace_cli.importing.outcomes import json_report, manifests, report

    # A manifest is UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write((json_report if as_json else manifests)(outcomes).encode())
    sys.stdout.flush()
    if not as_json:
        sys.stderr.write(report(outcomes))
    levels = {finding.level for outcome in outcomes for finding in outcome.findings}
    raise typer.Exit(1 if "error" in levels else 3 if strict and "blocker" in levels else 0)


def _content(name: str) -> bytes | OSError:
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        return error
