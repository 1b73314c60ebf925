"""Names for Terrace. One that an earlier import gave stays."""

import hashlib
import re
from collections.abc import Container, Iterable, Mapping

from terrace_cli.importing.hcp.organization import Row
from terrace_protocol.hcp_names import local_name


def names_for(rows: Iterable[Row], earlier: Mapping[str, str], avoid: Container[str] = ()) -> dict[str, str]:
    """By id. Of several that would share a name, one that is spelled so in HCP keeps it, and the rest get a suffix."""
    names, taken = dict(earlier), set(earlier.values())
    for row in sorted(rows, key=lambda row: (_valid(row["name"]) != row["name"], row["name"], row.id)):
        if row.id not in names:
            name = _valid(row["name"])
            names[row.id] = name if name and name not in taken and name not in avoid else with_suffix(name, row.id)
            taken.add(names[row.id])
    return names


def with_suffix(name: str, identity: str) -> str:
    return f"{name or 'hcp'}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def _valid(name: str) -> str:
    """A set's name can be any text."""
    return re.sub("[^-a-z0-9]+", "-", local_name(name))[:100].strip("-")
