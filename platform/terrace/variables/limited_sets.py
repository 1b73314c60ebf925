"""Which workspaces a set's `workspaces` lets in."""

from typing import Any

from terrace.tenants.approval import selects_workspace


def is_open(variable_set: dict[str, Any], namespace: str, name: str) -> bool:
    """Takes the set's document, and a workspace's name with or without its namespace."""
    glob = variable_set.get("workspaces", "*")
    return glob == "*" or selects_workspace(glob, namespace, name.rpartition(":")[2])


def may_reach(variable_set: dict[str, Any], namespace: str) -> bool:
    """False only if no workspace of that namespace could ever have the set."""
    namespaces, colon, _ = variable_set.get("workspaces", "*").partition(":")
    return not colon or "[" in namespaces or selects_workspace(f"{namespaces}:*", namespace, "")


def why_closed(name: str, variable_set: dict[str, Any]) -> str:
    return f"the variable set {name} is limited to the workspaces {variable_set['workspaces']}"
