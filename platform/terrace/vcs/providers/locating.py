"""Finds the API of a workspace's repository. Only a credential says where to ask: a delivery could name any page."""

import re
from collections.abc import Iterator
from dataclasses import replace

from terrace.core.errors import Refusal
from terrace.tenants.github_app import App
from terrace.tenants.host_access import Reporter, reporters_of
from terrace.vcs.models import WatchedRepository
from terrace.vcs.providers.connection import RateLimited, Rejected
from terrace.vcs.providers.payloads import PROJECT, Repository
from terrace.vcs.providers.services import CLIENTS, GitHub, lacks_reporter
from terrace.workspaces.remotes import ALIASES, Address


def locate(watched: WatchedRepository, address: Address) -> tuple[GitHub, Repository]:
    refusals: list[Refusal] = []
    for reporter, is_its_host in _candidates(reporters_of(watched.tenant), address):
        project = address.project
        if address.scheme != "ssh":
            project = f"https://{reporter.host}/{project}".removeprefix(f"{reporter.site}/")
        if not re.fullmatch(PROJECT, project, re.ASCII):
            refusals.append(Refusal(f"The address names no repository below {reporter.site}."))
            continue
        for service in _services_at(reporter, watched):
            client = CLIENTS[service](reporter, project)
            if (watched.service, watched.site) == (service, reporter.site):
                client.connection.earlier = watched.answers
            try:
                found = client.repository()
            except RateLimited:
                watched.site = reporter.site
                raise
            except Refusal as refusal:
                refusals += [refusal] if is_its_host or watched.site == reporter.site else []
                continue
            if is_its_host or watched.address in found.spellings:
                return client, replace(found, spellings=sorted({*found.spellings, watched.address}))
    raise _most_telling(refusals, address)


def _candidates(reporters: list[Reporter], address: Address) -> Iterator[tuple[Reporter, bool]]:
    """Each with whether it is for the address's own host. SSH may have a host of its own, which only the API knows."""
    if address.scheme == "https":
        own = [item for item in reporters if item.host.removesuffix(":443") == address.netloc.removesuffix(":443")]
    else:
        own = [item for item in reporters if item.host.partition(":")[0] == ALIASES.get(address.host, address.host)]
    return ((item, bool(own)) for item in own or (reporters if address.scheme == "ssh" else []))


def _services_at(reporter: Reporter, watched: WatchedRepository) -> list[str]:
    if watched.service and watched.site == reporter.site:
        return [watched.service]
    if isinstance(reporter.secret, App) or reporter.host == "github.com" or reporter.host.endswith(".ghe.com"):
        return ["github"]
    return ["gitlab"] if reporter.host == "gitlab.com" else list(CLIENTS)


def _most_telling(refusals: list[Refusal], address: Address) -> Refusal:
    """Of the three APIs, two are not there."""
    if not refusals:
        return lacks_reporter(address.netloc if address.scheme == "https" else address.host)
    telling = (item for item in refusals if not isinstance(item, Rejected) or item.answer.status_code in (401, 403))
    unknown = Refusal(
        f"No API of GitHub, GitLab or Gitea at {address.host} has the repository {address.project}. "
        "Check that the reportToken can read it, and the credential's basePath."
    )
    return refusals[0] if len(refusals) == 1 else next(telling, unknown)
