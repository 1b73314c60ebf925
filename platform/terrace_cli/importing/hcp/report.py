"""What the import did to each thing, and what a person must still do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from terrace.core.errors import Invalid
from terrace_cli.api.client import Document, Refused
from terrace_cli.importing.hcp.hcp_api import HcpRefused
from terrace_cli.importing.outcomes import LEVELS, Finding, Level


class Stopped(Exception):
    """One thing cannot be copied. The others go on."""


@dataclass
class Item:
    kind: str
    name: str
    hcp_name: str
    done: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def note(self, level: Level, about: str, message: str) -> None:
        self.findings.append(Finding(level, about, message))

    @contextmanager
    def noting_errors(self, about: str = "") -> Iterator[None]:
        try:
            yield
        except Invalid as refusal:
            self.note("error", about, refusal.detail)
        except (Stopped, Refused, HcpRefused) as refusal:
            self.note("error", about, str(refusal))

    @property
    def has_failed(self) -> bool:
        return any(finding.level == "error" for finding in self.findings)

    @property
    def gravest_first(self) -> list[Finding]:
        return sorted(dict.fromkeys(self.findings), key=lambda finding: LEVELS.index(finding.level))


@dataclass
class Report:
    is_applied: bool
    items: list[Item] = field(default_factory=list)

    def add(self, kind: str, name: str, hcp_name: str) -> Item:
        self.items.append(Item(kind, name, hcp_name))
        return self.items[-1]

    @property
    def has_errors(self) -> bool:
        return any(item.has_failed for item in self.items)

    def as_json(self) -> Document:
        items = [
            {"kind": item.kind, "name": item.name, "hcpName": item.hcp_name, "done": item.done}
            | {"report": [asdict(finding) for finding in item.gravest_first]}
            for item in self.items
        ]
        return {"applied": self.is_applied, "items": items}

    def lines(self) -> list[str]:
        lines = []
        for item in self.items:
            renamed = f" ({item.hcp_name} in HCP)" if item.hcp_name != item.name else ""
            lines.append(f"{item.kind} {item.name}{renamed}{': ' if item.done else ''}{', '.join(item.done)}")
            for finding in item.gravest_first:
                level = finding.level.upper() if finding.level in ("error", "danger") else finding.level
                lines.append(f"  {level:8} {finding.field + ': ' if finding.field else ''}{finding.message}")
        changed, failed = sum(bool(item.done) for item in self.items), sum(item.has_failed for item in self.items)
        if not self.is_applied:
            return [*lines, "", f"{changed} to copy, {failed} with errors. Nothing was changed: add --apply to copy."]
        return [*lines, "", f"{changed} copied, {failed} with errors. You can run this command again at any time."]
