"""Spells a module's source so that all its users have the same, without a version and without credentials."""

import re
from typing import Any
from urllib.parse import parse_qs

from terrace.registry.addresses import with_public_host

# The second form is a password with a slash in it, which a port followed by a path is not.
USER = re.compile(r"(?<=://)(?:[^/]*@|[^/:]*:(?![0-9]+/).*@)")
SCP_USER = re.compile(r"^(git::)?(?!git@)[^/@]+@(?=[^/]*:)")
FROM_REGISTRY = re.compile(r"[^/.][^/]*(?:/[-\w]+){3}(?=//|$)")
REF_PREFIX = re.compile("^(?:refs/(?:heads|tags)/|(?:refs/)?(?:remotes/)?origin/)")


def split_source(source: str) -> tuple[str, str]:
    """Returns the address and the ref. The rest of the query goes, since any parameter can be a token."""
    address, _, query = SCP_USER.sub(r"\1git@", _without_user(source)).partition("?")
    address = address.partition("#")[0]
    if _is_registry(address):
        # The engines take a registry's address in any case.
        address = with_public_host(FROM_REGISTRY.sub(lambda found: found[0].lower(), address, 1))
    return address, REF_PREFIX.sub("", parse_qs(query).get("ref", [""])[0])


def own_source(source: dict[str, Any]) -> tuple[str, str]:
    """The same for a run's `source`. A repository is spelled as a module's call of it would be."""
    if git := source.get("git"):
        folder = git.get("path", "").strip("/").removeprefix("./")
        address, _ = split_source(f"git::{git['url']}" + (f"//{folder}" if folder not in ("", ".") else ""))
        return address, REF_PREFIX.sub("", git.get("ref", ""))
    return split_source(source["module"]["source"]) if "module" in source else ("", "")


def _without_user(source: str) -> str:
    address, mark, query = source.partition("?")
    return USER.sub("", address) + mark + query


def _is_registry(address: str) -> bool:
    return "::" not in address and "@" not in address and bool(FROM_REGISTRY.match(address))
