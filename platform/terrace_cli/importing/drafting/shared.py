"""Settings that several operators have, and the words for them."""

import posixpath
import re
from collections.abc import Iterable

from terrace_cli.importing.drafting.draft import Draft
from terrace_cli.importing.drafting.secrets import guarded
from terrace_cli.importing.reading.fields import Field

NO_IMAGE = (
    "is not carried over: a runner's image must be built from Terrace's. "
    "If it added tools, see docs/reference/runner-pods.md"
)
TENANT_MAY_NEED_MORE = "If the tenant's rule needs two or more people, remove approval, or the result is refused"
NO_PULL_POLICY = "Terrace has no pull policy for one workspace"
OLD_ENGINE = re.compile(r"v?0\.")
PART = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h)")
SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
# A cron schedule can only repeat evenly within an hour, a day, a week or a month.
BY_MINUTES = {
    1: "* * * * *",
    **{minutes: f"*/{minutes} * * * *" for minutes in (2, 3, 4, 5, 6, 10, 12, 15, 20, 30)},
    60: "0 * * * *",
    **{hours * 60: f"0 */{hours} * * *" for hours in (2, 3, 4, 6, 8, 12)},
    24 * 60: "0 0 * * *",
    7 * 24 * 60: "0 0 * * 1",
    30 * 24 * 60: "0 0 1 * *",
}


def require_approval(draft: Draft, origin: Field, *, was_unattended: bool) -> None:
    """Also for what ran unattended: a state that is not found would otherwise be built a second time."""
    draft.set("approval", origin, {"required": 1})
    origin.remark(
        "differs",
        "The old operator applied unattended. Here each plan waits for a person. After a first plan without changes, "
        "remove approval from the result and set the tenant's approval.required to 0 to apply unattended again"
        if was_unattended
        else "Each plan waits for an approver of the tenant, in Terrace's pages, API or CLI",
    )
    origin.remark("todo", TENANT_MAY_NEED_MORE)


def carry_version(draft: Draft, origin: Field, default: str) -> None:
    version = origin.text(default)
    if version == "latest":
        origin.note("blocker", "meant the latest. Set terraformVersion to the terraform_version in the state")
    elif OLD_ENGINE.match(version):
        origin.note("blocker", f"was {version}. Upgrade the code and state to 1.0 or later, and set terraformVersion")
    else:
        draft.set("terraformVersion", origin, version.removeprefix("v"))


def carry_account(draft: Draft, origin: Field) -> None:
    if draft.set("runner.serviceAccountName", origin):
        origin.note("todo", "A platform administrator must list this account in the tenant's serviceAccounts")


def carry_env(draft: Draft, items: Iterable[Field]) -> None:
    for item in items:
        draft.add("env", item, guarded(draft, item, "name"))


def deliver_here(draft: Draft, origin: Field) -> None:
    """The tenant's default may be another namespace."""
    draft.set("outputNamespace", origin, draft.namespace)
    origin.remark(
        "todo",
        "The old output Secret is deleted with the old resource. Before that, have an admin take it over on the "
        "Outputs page"
        + ("" if draft.namespace else ". If the tenant has a defaultOutputNamespace, set outputNamespace"),
    )


def below(*parts: str) -> str:
    """A path from the source's root, which is the empty one."""
    path = posixpath.normpath(posixpath.join(".", *(part.lstrip("/") for part in parts)))
    return "" if path == "." else path


def is_ssh(url: str) -> bool:
    return url.startswith("ssh://") or "://" not in url


def minutes_of(duration: str) -> float | None:
    """Of a Go duration, such as `1h30m`."""
    if not duration or PART.sub("", duration):
        return None
    return sum(float(amount) * SECONDS[unit] for amount, unit in PART.findall(duration)) / 60


def carry_drift(draft: Draft, origin: Field, minutes: float) -> None:
    nearest = min(BY_MINUTES, key=lambda period: abs(period - minutes))
    draft.set("drift", origin, {"schedule": BY_MINUTES[nearest]})
    origin.note(
        "differs",
        f"becomes the {'' if nearest == minutes else 'nearest '}drift schedule, {BY_MINUTES[nearest]} in UTC. "
        "Terrace reports drift and offers the fix as a run; it does not apply it by itself",
    )
