"""Reads routes.txt."""

import re
from pathlib import Path

SHORT = {"T": "tenants/<tenant>", "S": "T/variable-sets/<name>", "W": "T/workspaces/<name>", "R": "runs/<id>"}
SHORT["M"] = "T/modules/<name>/<system>"


def known_routes():
    """{route: {method: (who, body)}}"""
    lines = Path(__file__).with_name("routes.txt").read_text().splitlines()
    rows = (line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))
    return {
        route: {method: (who, body) for method, body, who in re.findall(r"([A-Z]+):?(\S*) ([a-z+]+)", uses)}
        for route, uses in rows
    }


def spelled_out(route):
    while (longer := re.sub(r"\b[TSWRM]\b", lambda letter: SHORT[letter[0]], route)) != route:
        route = longer
    return route.lstrip("/")
