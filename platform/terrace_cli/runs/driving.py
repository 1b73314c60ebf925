"""Takes a run to its end: the log, showing the plan to the person who decides on it, and Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from terrace_cli import terminal
from terrace_cli.api.client import Client, Document, NoAnswer, Refused
from terrace_cli.errors import Code, Problem
from terrace_cli.runs.following import LONGEST_PAUSE_SECONDS, Follower, code_of, patiently
from terrace_cli.runs.variables import shell_names
from terrace_cli.runs.wording import plan_lines, run_lines, title
from terrace_cli.terminal import Screen, note
from terrace_protocol.verdicts import policy_lines

WAITING = "needs_approval"


@dataclass(frozen=True)
class Consent:
    """What the command line says about a plan that needs approval."""

    auto_approve: bool = False
    confirm: str = ""
    wait: bool = True


def drive(client: Client, screen: Screen, path: str, new: Document, consent: Consent) -> tuple[Document, Code]:
    if names := shell_names(new["variables"]):
        note(f"Sending from your shell: {', '.join(names)}")
    follower = None
    try:
        with _first_ctrl_c_held_back():
            follower = Follower(client, _queue(client, path, new), screen.text)
            note(f"{title(follower.run)}: {follower.run['url']}")
        if follower.follow(until=WAITING)["status"] == WAITING:
            _decide(follower, screen, consent)
            follower.follow(until="" if consent.wait else WAITING)
        if follower.run["finishedAt"]:
            run = follower.run
            screen.lines(patiently(lambda: verdict_lines(client, run)))
        return follower.run, code_of(follower.run)
    except KeyboardInterrupt:
        if follower is None:
            raise
        return _cancel(follower), Code.CTRL_C
    except NoAnswer as problem:
        if follower is None:
            raise
        again = f"terrace runs log --follow {follower.run['id']}"
        raise Problem(f"{problem} The run may go on: {again}", Code.NO_ANSWER) from None


def _queue(client: Client, path: str, new: Document) -> Document:
    try:
        return client.post(f"{path}runs/", new)
    except NoAnswer as problem:
        raise Problem(f"{problem} `terrace runs list` shows whether the run was queued.", Code.NO_ANSWER) from None


@contextmanager
def _first_ctrl_c_held_back() -> Iterator[None]:
    """A run cannot be canceled until its id has arrived."""
    pressed = False

    def hold(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    # Also if it came ignored, as in a script's background job: a SIGINT there is meant for this run.
    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt


def _cancel(follower: Follower) -> Document:
    is_canceled = False
    try:
        note("")
        note("Canceling the run. Press Ctrl-C again to leave without waiting.")
        try:
            follower.run = patiently(lambda: follower.client.post(f"{follower.path}cancel/", {"comment": "Ctrl-C"}))
        except Refused as refusal:
            # 409 means that it has ended by itself.
            if refusal.status != 409:
                raise
        is_canceled = True
        follower.follow()
    except KeyboardInterrupt:
        advice = f"The run may go on. To stop it: terrace runs cancel {follower.run['id']}"
        note("The run is still stopping." if is_canceled else advice)
    return follower.run


def _decide(follower: Follower, screen: Screen, consent: Consent) -> None:
    client, run = follower.client, follower.run
    unconfirmed = lacks_confirmation(run, consent.confirm)
    if obstacle := patiently(lambda: why_you_cannot(client, run)):
        note(str(obstacle))
    elif consent.auto_approve and not unconfirmed:
        _send(follower, run, approve=True)
    elif terminal.can_ask() and consent.wait:
        screen.lines(patiently(lambda: review_lines(client, run)))
        if (approve := _ask(follower, run)) is not None:
            _send(follower, run, approve=approve)
    elif consent.auto_approve:
        note(str(unconfirmed))
    if follower.run["status"] == WAITING:
        if follower.run["waitingFor"] == "policy":
            screen.lines(patiently(lambda: verdict_lines(client, run)))
            note(f"It can be overridden at {run['url']}")
        else:
            note(f"It can be approved at {run['url']}, or with: terrace approve {run['id']}")


def _ask(follower: Follower, run: Document) -> bool | None:
    """None leaves it to others, who may also decide while the question stands."""
    note("Type no to reject the plan, or only Enter to wait for someone else.")
    while True:
        terminal.ask(question(run))
        while (typed := terminal.answer(LONGEST_PAUSE_SECONDS)) is None:
            if patiently(lambda: follower.client.get(follower.path))["status"] != WAITING:
                note("")
                follower.look()
                return None
        if not typed:
            return None
        # A workspace can be named `no`, and that answer must never destroy.
        if typed in ("no", word_for(run)):
            return typed != "no"


def _send(follower: Follower, run: Document, *, approve: bool) -> None:
    client = follower.client
    try:
        if approve:
            follower.run = patiently(lambda: send_approval(client, run))
        else:
            follower.run = patiently(lambda: client.post(f"{follower.path}reject/", {}))
    except Refused as refusal:
        # Someone else was quicker, or the plan went stale. The run's status tells the rest.
        note(str(refusal))
        follower.look()


def is_destructive(run: Document) -> bool:
    return bool(run["summary"] and run["summary"]["destroy"])


def word_for(run: Document) -> str:
    """What must be typed to approve."""
    return str(run["workspace"]) if is_destructive(run) else "yes"


def question(run: Document) -> str:
    if is_destructive(run):
        return f"This plan destroys {run['summary']['destroy']} resource(s). To approve it, type {run['workspace']}:"
    return "To approve this plan, type yes:"


def review_lines(client: Client, run: Document) -> list[str]:
    return [
        "",
        *plan_lines(client.get(f"runs/{run['id']}/plan/")),
        *verdict_lines(client, run),
        "",
        *run_lines(run),
        "",
    ]


def verdict_lines(client: Client, run: Document) -> list[str]:
    return policy_lines(client.get(f"runs/{run['id']}/policies/")["results"]) if run["planDigest"] else []


def why_you_cannot(client: Client, run: Document) -> Problem | None:
    cause = client.get(f"runs/{run['id']}/approvals/")["whyYouCannot"]
    return Problem(cause, Code.DENIED) if cause else None


def check_confirmation(confirm: str, workspace: str) -> None:
    if confirm and confirm != workspace:
        raise Problem(f"--confirm names {confirm}, but the workspace is {workspace}.")


def lacks_confirmation(run: Document, confirm: str) -> Problem | None:
    if is_destructive(run) and confirm != run["workspace"]:
        return Problem(f"The plan destroys resources, so approving it needs --confirm {run['workspace']}")
    return None


def send_approval(client: Client, run: Document, comment: str = "") -> Document:
    """Of the plan that was shown, and no other."""
    return client.post(f"runs/{run['id']}/approve/", {"planDigest": run["planDigest"], "comment": comment})
