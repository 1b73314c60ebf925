"""Picks the release that a version manager would, for what a version file says."""

import operator
import re
from collections.abc import Callable, Iterable

Version = tuple[int, ...]
EXACT_OR_SERIES = re.compile(r"v?(?P<version>\d+\.\d+(\.\d+(-[a-z0-9.]+)?)?)")
PREFIX = re.compile(r"(prefix:)?v?(?P<prefix>\d+(\.\d+)*)")
CONSTRAINT = re.compile(r"\s*(?P<sign>[<>!]=|~>|[<>=]?)\s*v?(?P<version>\d+(\.\d+){0,2})(-[-.\w]+)?\s*")
COMPARISONS: dict[str, Callable[[Version, Version], bool]] = {
    **dict.fromkeys(("", "="), operator.eq),
    **dict.fromkeys((">=", "~>"), operator.ge),
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "<=": operator.le,
}


def pick(wanted: str, required: list[str], releases: Callable[[], Iterable[str]]) -> str:
    """`required` is the code's `required_version`. Raises a ValueError that completes "it names …, which"."""
    if named := EXACT_OR_SERIES.fullmatch(wanted):
        if named["version"].startswith("0."):
            raise ValueError("is older than 1.0, the first that Terrace runs")
        return named["version"]
    fits = _test_for(wanted, required)
    stable = (item for item in releases() if re.fullmatch(r"[1-9]\d*\.\d+\.\d+", item))
    if not (fitting := list(filter(fits, stable))):
        raise ValueError("no release from 1.0 on matches")
    return (min if wanted == "min-required" else max)(fitting, key=_numbers)


def allows(required: list[str], release: str) -> bool:
    """Raises a ValueError if the code's `required_version` is malformed."""
    return bool(_test_for("latest-allowed", required)(release))


def _test_for(wanted: str, required: list[str]) -> Callable[[str], object]:
    if wanted in ("latest", "latest-stable"):
        return bool
    if found := PREFIX.fullmatch(wanted):
        return re.compile(rf"{re.escape(found['prefix'])}(\.|$)").match
    if wanted.startswith("latest:"):
        try:
            # For tfenv it is a pattern, and for asdf a prefix, which must not match in the middle.
            pattern = re.compile(wanted.removeprefix("latest:"))
        except re.error:
            raise ValueError("is no regular expression") from None
        return pattern.match if PREFIX.fullmatch(pattern.pattern) else pattern.search
    texts = required if wanted in ("min-required", "latest-allowed") else [wanted]
    constraints = [CONSTRAINT.fullmatch(part) for text in texts for part in text.split(",")]
    if not all(constraints):
        raise ValueError("is no version")
    return lambda release: all(_meets(_numbers(release), item["sign"], item["version"]) for item in constraints if item)


def _meets(release: Version, sign: str, version: str) -> bool:
    bound = _numbers(version)
    if sign == "~>" and release[: len(bound) - 1] != bound[:-1]:
        return False
    return COMPARISONS[sign](release, (*bound, 0, 0)[:3])


def _numbers(version: str) -> Version:
    return tuple(map(int, version.split(".")))
