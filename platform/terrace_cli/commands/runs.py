"""`runs`, `approve` and `reject`."""

from typing import Annotated

import typer

from terrace_cli import terminal
from terrace_cli.api.finding import find_run, find_workspace
from terrace_cli.commands.common import AsJson, ClientCommand, Commands, Comment, Confirm, InWorkspace, Limit, connect
from terrace_cli.errors import Code, Problem
from terrace_cli.runs import driving, wording
from terrace_cli.runs.following import Follower, code_of
from terrace_cli.terminal import Screen
from terrace_protocol.summary import counts_in_short

app = typer.Typer(cls=Commands, no_args_is_help=True, help="List, read and cancel runs.")

NAMES = "The run's id, URL or number in the workspace."
OrNewest = Annotated[str, typer.Argument(metavar="[RUN]", help=f"{NAMES} Default: the newest.")]
OrWaiting = Annotated[str, typer.Argument(metavar="[RUN]", help=f"{NAMES} Default: the one that needs approval.")]


@app.command("list", cls=ClientCommand)
def list_runs(
    workspace: InWorkspace = "",
    status: Annotated[str, typer.Option(help="List only runs in this status, such as needs_approval.")] = "",
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List the newest runs of a workspace, or of all your tenants."""
    client = connect()
    path = find_workspace(client, workspace).path if workspace else ""
    found = client.first_rows(f"{path}runs/", limit, status=status)
    rows = [
        (
            run["id"],
            f"{run['tenant']}/{run['workspace']}",
            run["number"],
            run["status"],
            counts_in_short(run["summary"]) if run["summary"] else "",
            wording.moment(run["createdAt"]),
            run["trigger"]["actor"],
        )
        for run in found
    ]
    heading = ("ID", "WORKSPACE", "RUN", "STATUS", "CHANGES", "QUEUED", "BY")
    Screen(as_json).result(found, terminal.table([heading, *rows]))


@app.command(cls=ClientCommand)
def show(run: OrNewest = "", workspace: InWorkspace = "", as_json: AsJson = False) -> None:
    """Show a run and its plan."""
    client = connect()
    found = find_run(client, run, workspace)
    plan = client.get(f"runs/{found['id']}/plan/") if found["planDigest"] else None
    lines = (
        wording.run_lines(found)
        + (["", *wording.plan_lines(plan)] if plan else [])
        + driving.verdict_lines(client, found)
    )
    Screen(as_json).result({**found, "plan": plan}, lines)


@app.command(cls=ClientCommand)
def log(
    run: OrNewest = "",
    workspace: InWorkspace = "",
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Stream until the run ends, and exit with its code.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a run's log. Ctrl-C does not cancel the run."""
    client, screen, pieces = connect(), Screen(as_json), list[str]()
    follower = Follower(client, find_run(client, run, workspace), pieces.append if as_json else screen.text)
    if follow:
        terminal.note(wording.outcome(follower.follow()))
    else:
        follower.read_log()
    screen.result({**follower.run, "log": "".join(pieces)})
    raise typer.Exit(code_of(follower.run) if follow else Code.OK)


@app.command(cls=ClientCommand)
def cancel(
    run: Annotated[str, typer.Argument(metavar="RUN", help=NAMES)],
    workspace: InWorkspace = "",
    force: Annotated[bool, typer.Option("--force", help="Kill an engine that an earlier cancel did not stop.")] = False,
    comment: Comment = "",
    as_json: AsJson = False,
) -> None:
    """Cancel a run. During an apply, the engine stops and saves its state."""
    if not run:
        raise Problem("Name the run to cancel.")
    client = connect()
    ended = client.post(f"runs/{find_run(client, run, workspace)['id']}/cancel/", {"comment": comment, "force": force})
    Screen(as_json).result(ended, [wording.outcome(ended)])


def approve(
    run: OrWaiting = "",
    workspace: InWorkspace = "",
    digest: Annotated[
        str, typer.Option(metavar="SHA", help="Approve without a prompt, if the plan has this digest.")
    ] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve without a prompt.")] = False,
    confirm: Confirm = "",
    comment: Comment = "",
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Stream the apply, and exit with the run's code.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a plan, and approve it."""
    client, screen = connect(), Screen(as_json)
    found = find_run(client, run, workspace, status="needs_approval")
    if found["status"] != "needs_approval":
        raise Problem(f"There is nothing to approve. {wording.outcome(found)}")
    driving.check_confirmation(confirm, found["workspace"])
    if digest and digest.removeprefix("sha256:") != found["planDigest"].removeprefix("sha256:"):
        raise Problem(f"{wording.title(found)} has another plan than --digest names. Read it with `terrace runs show`.")
    screen.lines(driving.review_lines(client, found))
    if obstacle := driving.why_you_cannot(client, found):
        raise obstacle
    lacking = driving.lacks_confirmation(found, confirm)
    if lacking or not (yes or digest or confirm):
        if not terminal.can_ask():
            raise lacking or Problem(f"There is no terminal to ask on. Add --digest {found['planDigest']}")
        terminal.ask(driving.question(found))
        if terminal.answer() != driving.word_for(found):
            raise Problem("Nothing was approved.")
    approved = driving.send_approval(client, found, comment)
    if follow:
        approved = Follower(client, approved, screen.text, found["logSize"]).follow()
    screen.result(approved, [wording.outcome(approved)])
    raise typer.Exit(code_of(approved) if follow else Code.OK)


def reject(run: OrWaiting = "", workspace: InWorkspace = "", comment: Comment = "", as_json: AsJson = False) -> None:
    """Reject a plan that needs approval."""
    client = connect()
    found = find_run(client, run, workspace, status="needs_approval")
    rejected = client.post(f"runs/{found['id']}/reject/", {"comment": comment})
    Screen(as_json).result(rejected, [wording.outcome(rejected)])
