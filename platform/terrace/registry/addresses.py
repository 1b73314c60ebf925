"""What a module and its versions may be called. The engines refuse any other address."""

import re
from urllib.parse import urlsplit

from django.conf import settings

from terrace.core.errors import Invalid
from terrace.core.names import Rule
from terrace_protocol.work import host_name

# In HCP Terraform too, this stands for whichever host runs the code.
GENERIC_HOST = "localterraform.com"
_NUMBER = "(?:0|[1-9][0-9]{0,17})"
_PRERELEASE_PART = rf"(?:{_NUMBER}|[0-9]*[-A-Za-z][-0-9A-Za-z]*)"
_BUILD_PART = "[-0-9A-Za-z]+"
RULES = {
    "name": Rule(
        "[0-9a-z]([-_0-9a-z]*[0-9a-z])?", 64, "letters, digits, '-' and '_', and start and end with a letter or digit"
    ),
    "system": Rule("[0-9a-z]+", 64, "letters and digits, such as aws"),
    "version": Rule(
        rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(-{_PRERELEASE_PART}(\.{_PRERELEASE_PART})*)?"
        rf"(\+{_BUILD_PART}(\.{_BUILD_PART})*)?",
        128,
        "characters of a semantic version, such as 1.4.0 or 2.0.0-rc.1, with no leading v",
    ),
}


def own_hosts() -> list[str]:
    """The names under which code means this Terrace."""
    return [host_name(urlsplit(settings.PUBLIC_URL).netloc), GENERIC_HOST]


def with_public_host(source: str) -> str:
    """One spelling for a private module, whichever name for this Terrace its source has."""
    host, _, rest = source.partition("/")
    return f"{own_hosts()[0]}/{rest}" if host_name(host) in own_hosts() else source


def check_address(**parts: str) -> None:
    if wrong := {field: RULES[field].words for field, part in parts.items() if not RULES[field].holds(part)}:
        raise Invalid(wrong)


def without_build(version: str) -> str:
    """The engines take versions that differ only after a `+` for the same."""
    return version.partition("+")[0]


def is_prerelease(version: str) -> bool:
    return "-" in without_build(version)


def precedence(version: str) -> tuple[list[int], bool, list[tuple[bool, int, str]]]:
    """A key that sorts as semver.org says."""
    release, _, prerelease = without_build(version).partition("-")
    parts = [(False, int(it), "") if re.fullmatch("[0-9]+", it) else (True, 0, it) for it in prerelease.split(".")]
    return list(map(int, release.split("."))), not prerelease, parts
