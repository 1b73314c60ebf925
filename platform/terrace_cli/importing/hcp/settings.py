"""Turns a workspace's settings, other than its variables, into a spec."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from terrace_cli.api.client import Document
from terrace_cli.importing.hcp.organization import HcpWorkspace, Organization
from terrace_cli.importing.hcp.report import Item, Stopped
from terrace_hcl.versions import pick

# HCP checks about once a day.
DAILY = {"schedule": "@daily"}
LONGEST_DESCRIPTION = 1000
RELEASE = re.compile(r"\d+\.\d+\.\d+")


def settings_of(workspace: HcpWorkspace, organization: Organization, item: Item) -> Document:
    # The backend replaces the code's `cloud` block, so runs use the state that was copied.
    spec: Document = {"labels": _labels(workspace, item), "backend": 'backend "local" {}'}
    if description := workspace["description"]:
        spec["description"] = description[:LONGEST_DESCRIPTION]
        if len(description) > LONGEST_DESCRIPTION:
            item.note("differs", "description", f"It is cut to {LONGEST_DESCRIPTION:,} characters.")
    if version := _version(workspace, organization, item):
        spec["terraformVersion"] = version
    # Before 1.1, a run in HCP was in the engine's default workspace.
    spec["workspace"] = "default" if re.match(r"1\.0(\.|$)", version) and not workspace.is_local else workspace["name"]
    repository = workspace["vcs-repo"]
    spec |= {"git": _git(workspace, repository, item)} if repository and not workspace.is_local else {"upload": True}
    if "git" in spec and repository.get("tags-regex"):
        spec["autoPlan"] = False
        item.note("todo", "git.ref", "HCP ran it for new tags. Set git.ref to the tag to apply, and queue a run.")
    if workspace.is_local:
        item.note("differs", "execution mode", "It ran on your machines, without HCP's variables, so it gets none.")
    elif workspace["assessments-enabled"] or organization.settings["assessments-enforced"]:
        spec["drift"] = DAILY
    if workspace["execution-mode"] == "agent":
        item.note("todo", "execution mode", "It ran on an agent. Check that Terrace's runners reach the same network.")
    if workspace.related("ssh-key"):
        item.note("todo", "SSH key", "Add the key for its modules to the tenant's credentials.")
    if workspace["auto-destroy-at"] or workspace["auto-destroy-activity-duration"]:
        item.note("danger", "auto-destroy", "HCP is set to destroy its resources. Turn that off. Terrace will not.")
    if workspace.notifications:
        item.note("todo", "notifications", f"Add channels for {', '.join(workspace.notifications)} to the tenant.")
    return spec


def folder_of(workspace: HcpWorkspace) -> str:
    return _relative(workspace["working-directory"] or "")


def _relative(path: str) -> str:
    return "/".join(PurePosixPath(path.lstrip("/")).parts)


def _labels(workspace: HcpWorkspace, item: Item) -> dict[str, str]:
    labels: dict[str, str] = {}
    for key, value in workspace.tags:
        label = re.sub("[^-A-Za-z0-9_./]", "-", key) or "-"
        if labels.setdefault(label, value[:253]) != value[:253]:
            item.note("dropped", "labels", f"The tag {key}:{value} is left out, because a label has one value.")
        elif label != key:
            item.note("differs", "labels", f"The tag {key} is the label {label}.")
    return labels | ({"hcp/project": workspace.project} if workspace.project else {})


def _git(workspace: HcpWorkspace, repository: Document, item: Item) -> Document:
    if not (url := repository.get("repository-http-url")):
        raise Stopped(f"HCP gives no address for the repository {repository.get('identifier')}.")
    globs = [_relative(pattern + "**" * pattern.endswith("/")) for pattern in workspace["trigger-patterns"] or []]
    globs = globs or [_relative(f"{prefix}/**") for prefix in workspace["trigger-prefixes"] or []]
    if any("{" in glob or glob.startswith("!") for glob in globs):
        globs = ["**"]
        item.note("differs", "git.triggerPaths", "Terrace's globs have no braces or '!', so every push starts a run.")
    git = {
        "url": url,
        "ref": repository.get("branch"),
        "path": folder_of(workspace),
        "pullRequests": workspace["speculative-enabled"],
        "triggerPaths": ["**"] if workspace["file-triggers-enabled"] is False else globs,
    }
    return {field: value for field, value in git.items() if value}


def _version(workspace: HcpWorkspace, organization: Organization, item: Item) -> str:
    """The spec takes no constraint. What last wrote the state is the safest of the releases that meet it."""
    wanted = (workspace["terraform-version"] or "latest").strip()
    if series := re.fullmatch(r"~>\s*([1-9]\d*\.\d+)\.\d+", wanted):
        return series[1]
    last = workspace.state and workspace.state["terraform-version"]
    bounds = [f"{bound}.0" if bound.count(".") == 1 else bound for bound in re.findall(r"\d+(?:\.\d+){1,2}", wanted)]
    in_use = [other["terraform-version"] or "" for other in organization.workspaces]
    if version := _pick(wanted, [last or ""]) or _pick(wanted, [*bounds, *in_use]):
        if version != wanted:
            item.note(
                "differs", "terraformVersion", f"HCP had {wanted}. Terrace stays at {version} until you change it."
            )
        return version
    if wanted != "latest":
        raise Stopped(f"Terrace runs Terraform from 1.0 on. In HCP, replace {wanted} with such a version.")
    item.note("todo", "terraformVersion", "HCP had the latest Terraform. Choose a version, or OpenTofu runs.")
    return ""


def _pick(wanted: str, releases: Iterable[str]) -> str:
    with suppress(ValueError):
        return pick(wanted, [], lambda: filter(RELEASE.fullmatch, releases))
    return ""
