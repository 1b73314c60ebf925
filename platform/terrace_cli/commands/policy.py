"""`policy push`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from terrace_cli import terminal
from terrace_cli.api.client import Client, Document, Refused
from terrace_cli.api.finding import NAME
from terrace_cli.commands.common import AsJson, ClientCommand, Commands, connect
from terrace_cli.errors import Problem
from terrace_cli.runs.following import patiently
from terrace_cli.terminal import Screen, exact, note
from terrace_cli.upload.policy_files import HCP_FILE, policy_files

app = typer.Typer(cls=Commands, no_args_is_help=True, help="Save policy sets.")

Globs = list[str] | None


@app.command(cls=ClientCommand)
def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of Rego policies and their data.")],
    name: Annotated[str, typer.Option(help="The set's name. Default: the folder's.")] = "",
    tenant: Annotated[str, typer.Option(help="The tenant that owns the set. Without one, it is the platform's.")] = "",
    enforcement: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="advisory, review, overridable or mandatory (the default).")
    ] = None,
    tenants: Annotated[Globs, typer.Option(metavar="GLOB", help="Judge only these tenants. Repeatable.")] = None,
    workspaces: Annotated[Globs, typer.Option(metavar="GLOB", help="Judge only these workspaces. Repeatable.")] = None,
    rego_version: Annotated[str | None, typer.Option(metavar="VERSION", help="v1 (the default) or v0.")] = None,
    description: Annotated[str | None, typer.Option(help="A note for people.")] = None,
    exclude: Annotated[Globs, typer.Option(metavar="GLOB", help="Leave out these files. Repeatable.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show which workspaces it would deny.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Save without a preview or a prompt.")] = False,
    manifest: Annotated[bool, typer.Option("--manifest", help="Only print it as a manifest.")] = False,
    namespace: Annotated[str, typer.Option(help="Of a tenant's manifest. Default: terrace-TENANT.")] = "",
    as_json: AsJson = False,
) -> None:
    """Make a folder's files those of a policy set. A setting that you do not give stays as it is."""
    name, screen = name or folder.resolve().name, Screen(as_json)
    if not NAME.fullmatch(name):
        raise Problem(f"A set cannot be named {name}. Give --name, in lowercase letters, digits and '-'.")
    if tenant and not NAME.fullmatch(tenant):
        raise Problem(f"{tenant} is not a tenant's name.")
    if namespace and not manifest:
        raise Problem("--namespace goes with --manifest. Otherwise, give --name as NAMESPACE:NAME.")
    files = policy_files(folder, exclude or [])
    options = {"description": description, "tenants": tenants, "workspaces": workspaces, "enforcement": enforcement}
    options |= {"regoVersion": rego_version, "input": "hcp" if HCP_FILE in files else None}
    given = {key: value for key, value in options.items() if value is not None} | {"files": files}
    if manifest:
        return _print_manifest(screen, name, namespace or (tenant and f"terrace-{tenant}"), given)
    client, sets = connect(), f"tenants/{tenant}/policy-sets/" if tenant else "policy-sets/"
    earlier = _saved_spec(client, f"{sets}{name}/")
    method, path = ("POST", sets) if earlier is None else ("PUT", f"{sets}{name}/")
    body = {"name": name, "spec": {key: value for key, value in (earlier or {}).items() if key != "input"} | given}
    if dry_run or not yes:
        preview = _finished(client, client.write(method, path, body, {"dryRun": "true"})["status"])
        screen.lines(_preview_lines(preview))
        if dry_run:
            return screen.result(preview)
        if preview["wouldDeny"] and terminal.can_ask():
            terminal.ask("To save the set, type yes:")
            if terminal.answer() != "yes":
                raise Problem("Nothing was saved.")
    saved = client.write(method, path, body)
    level, policies = saved["spec"].get("enforcement", "mandatory"), ", ".join(saved["status"]["policies"])
    owner = f"The tenant {tenant}'s" if tenant else "The platform's"
    return screen.result(saved, [f"{owner} set {name} is saved as {level}, with the policies {policies}."])


def _saved_spec(client: Client, path: str) -> Document | None:
    try:
        return dict(client.get(path)["spec"])
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return None


def _finished(client: Client, status: Document) -> Document:
    path = f"policy-previews/{status['preview']['url'].split('/')[-2]}/"
    if not status["preview"]["done"]:
        note(f"Judging the latest plans of {status['preview']['total']} workspace(s).")
    while not status["preview"]["done"]:
        time.sleep(1)
        status = patiently(lambda: client.get(path))
    return status


def _preview_lines(status: Document) -> list[str]:
    lines, progress = [], status["preview"]
    for denial in status["wouldDeny"]:
        lines += [f"{denial['tenant']}/{denial['workspace']}:", *(f"  {message}" for message in denial["messages"])]
    without_plan = f" {progress['withoutPlan']} more have no plan." if progress["withoutPlan"] else ""
    return [*lines, f"It would deny the latest plan of {len(status['wouldDeny'])} workspace(s).{without_plan}"]


def _print_manifest(screen: Screen, name: str, namespace: str, spec: dict[str, Any]) -> None:
    # Pydantic and the specs would slow the start of every other command.
    from terrace.core.errors import Invalid
    from terrace.policies.specs import ClusterPolicySetSpec, PolicySetSpec
    from terrace.ui.common.yaml_text import as_yaml

    try:
        (PolicySetSpec if namespace else ClusterPolicySetSpec).parse(spec, "spec")
    except Invalid as refusal:
        raise Problem(refusal.detail) from None
    document = {
        "apiVersion": "run.terraform-operator.io/v1alpha1",
        "kind": "PolicySet" if namespace else "ClusterPolicySet",
        "metadata": {"name": name, **({"namespace": namespace} if namespace else {})},
        "spec": spec,
    }
    return screen.result(document) if screen.as_json else exact(as_yaml(document).encode())
