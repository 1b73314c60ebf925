"""Runs and plans, as lines for people."""

from typing import Any

from terrace_cli.terminal import table
from terrace_protocol.summary import counts_in_words

SIGNS = {"delete": "-", "replace": "-/+", "forget": ".", "update": "~", "create": "+", "read": "<=", "unknown": "?"}
DESTRUCTIVE = ("delete", "replace", "forget", "unknown")


def title(run: dict[str, Any]) -> str:
    return f"Run {run['number']} of {run['tenant']}/{run['workspace']}"


def outcome(run: dict[str, Any]) -> str:
    return f"{title(run)}: {run['status'].replace('_', ' ')}. {run['statusMessage']}"


def moment(timestamp: str | None) -> str:
    return f"{timestamp[:10]} {timestamp[11:19]} UTC" if timestamp else ""


def run_lines(run: dict[str, Any]) -> list[str]:
    upload, trigger = run.get("upload"), run["trigger"]
    facts = {
        "Queued": f"{moment(run['createdAt'])} by {trigger['actor']} ({trigger['kind']})",
        "Message": run["note"],
        "Kind": ", ".join(kind for kind, it in (("plan only", run["planOnly"]), ("destroy", run["destroy"])) if it),
        "Commit": trigger["commit"],
        "Code": upload and f"uploaded by {upload['uploadedBy']}, sha256 {upload['sha256']}",
        "Targets": ", ".join(run["targets"]),
        "Replace": ", ".join(run["replace"]),
        "Variables": ", ".join(run["variableKeys"]),
        "Changes": run["summary"] and counts_in_words(run["summary"]),
        "Digest": run["planDigest"],
        "Approved": ", ".join(approval["user"] for approval in run["approvals"]),
        "Page": run["url"],
    }
    return [outcome(run), *table([(f"  {name}", value) for name, value in facts.items() if value])]


def plan_lines(plan: dict[str, Any]) -> list[str]:
    """What is destroyed comes last, next to the question."""
    lines = [f"{SIGNS[it['action']]:>3} output {it['name']}: {_values(it)}" for it in plan["outputs"]]
    for change in sorted(plan["resources"], key=lambda change: change["action"] in DESTRUCTIVE):
        origin = change["previousAddress"] or change["importId"]
        action = change["action"] + (f", from {origin}" if origin else "")
        action += f", set off by {', '.join(change['triggers'])}" if change["triggers"] else ""
        action += ", creating first" if change["createBeforeDestroy"] else ""
        lines.append(f"{SIGNS.get(change['action'], '>'):>3} {change['address']} ({action})")
        for item in change["attributes"] if change["action"] != "delete" else []:
            lines.append(
                f"      {item['path']}: {_values(item)}{' (forces replacement)' if item['forcesReplacement'] else ''}"
            )
    return lines


def _values(change: dict[str, Any]) -> str:
    if change["sensitive"]:
        return "(sensitive)"
    if note := {"type": "(only its type changes)", "removed": f"{change['before'] or 'null'} (removed)"}.get(
        change.get("note", "")
    ):
        return note
    after = "(known after apply)" if change["unknown"] else change["after"] or "null"
    return after if change["before"] is None else f"{change['before']} -> {after}"
