"""Policies' results as lines, for the `terrace` command and for the stock CLI's log."""

from typing import Any


def policy_lines(results: list[dict[str, Any]]) -> list[str]:
    lines = []
    for it in results:
        if it["result"] != "pass":
            name = "/".join(filter(None, [it["set"], it["policy"]]))
            override = f", overridden by {it['overriddenBy']}" if it["overriddenBy"] else ""
            lines += [f"  {it['result']} ({it['enforcement']}{override}) {name}: {text}" for text in it["messages"]]
    passed = sum(it["result"] == "pass" for it in results)
    return ["", f"Policies: {passed} passed.", *lines] if results else []
