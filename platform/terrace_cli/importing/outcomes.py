"""What became of each document, and how the manifests and the report are printed."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from terrace.ui.common.yaml_text import as_yaml

Level = Literal["error", "danger", "blocker", "todo", "differs", "dropped"]
LEVELS: tuple[Level, ...] = get_args(Level)


@dataclass(frozen=True)
class Finding:
    level: Level
    field: str
    message: str


@dataclass
class ImportResult:
    file: str
    resource: str = ""
    findings: list[Finding] = field(default_factory=list)
    manifest: dict[str, Any] | None = None
    # Printed above the manifest.
    comment: str = ""

    def fail(self, error: Finding) -> None:
        """What was dangerous still is."""
        self.findings[:] = [error, *(finding for finding in self.findings if finding.level == "danger")]

    @property
    def gravest_first(self) -> list[Finding]:
        return sorted(dict.fromkeys(self.findings), key=lambda finding: LEVELS.index(finding.level))


class Unconvertible(Exception):
    """The document gives no manifest."""

    def __init__(self, field: str, message: str) -> None:
        self.finding = Finding("error", field, message)


def manifests(outcomes: list[ImportResult]) -> str:
    parts = []
    for outcome in (outcome for outcome in outcomes if outcome.manifest):
        parts += ["---\n", f"# {_printable(outcome.comment)}\n" if outcome.comment else "", as_yaml(outcome.manifest)]
    return "".join(parts)


def json_report(outcomes: list[ImportResult]) -> str:
    findings = [
        {"file": outcome.file, "resource": outcome.resource, **asdict(finding)}
        for outcome in outcomes
        for finding in outcome.gravest_first
    ]
    converted = [outcome.manifest for outcome in outcomes if outcome.manifest]
    return json.dumps({"manifests": converted, "report": findings}, indent=2) + "\n"


def report(outcomes: list[ImportResult]) -> str:
    lines = []
    for outcome in (outcome for outcome in outcomes if outcome.findings):
        lines.append(f"{outcome.resource} in {outcome.file}" if outcome.resource else outcome.file)
        for finding in outcome.gravest_first:
            level = finding.level.upper() if finding.level in ("error", "danger") else finding.level
            lines.append(f"  {level:8} {finding.field + ': ' if finding.field else ''}{finding.message}")
        lines.append("")
    lines += _summary(outcomes)
    return "".join(f"{_printable(line)}\n" for line in lines)


def _summary(outcomes: list[ImportResult]) -> list[str]:
    def having(level: str) -> list[ImportResult]:
        return [outcome for outcome in outcomes if any(finding.level == level for finding in outcome.findings)]

    converted = sum(outcome.manifest is not None for outcome in outcomes)
    lines = [f"{converted} converted, {len(having('blocker'))} suspended by a blocker, {len(having('error'))} failed."]
    if endangered := having("danger"):
        lines.append("DANGER: the wrong step destroys infrastructure or state. Read the lines above for:")
        lines += [f"  {outcome.resource}" for outcome in endangered]
    return lines


def _printable(line: str) -> str:
    """A name or key from a manifest must not steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
