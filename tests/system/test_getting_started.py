"""Follows docs/getting-started/laptop.md in a fresh clone, with the commands and the code that the page has."""

import shlex
import subprocess

import pytest

from tests.support.api import Tenant, Workspace
from tests.support.first_start import does_the_demo, published
from tests.support.local import LocalTerrace
from tests.support.manual import Terminal, blocks_of, steps_of


@pytest.mark.slow
def test_from_make_run_in_a_fresh_clone_to_an_approved_plan_of_your_own(tmp_path):
    clone, home = tmp_path / "clone", tmp_path / "home"
    home.mkdir()
    subprocess.run(["git", "clone", "--quiet", published(tmp_path / "origin").url, clone], check=True)
    # An empty PYTHONPATH leaves the clone only the code that it installs itself.
    alone = {"PYTHONPATH": ""}
    terrace = LocalTerrace(
        clone, env=alone | {"TERRACE_CACHE_DIR": str(tmp_path / "cache"), "PIP_COMPILE": "0"}, migrated=False
    )
    start, *steps = steps_of("docs/getting-started/laptop.md", {"http://127.0.0.1:8000": terrace.url})
    in_readme = blocks_of("README.md")[0].text.splitlines()[0]
    assert shlex.split(start.text) == shlex.split(in_readme, comments=True)
    terrace.argv, terrace.data = [*shlex.split(start.text), f"ARGS=--port {terrace.port}"], clone / ".terrace"

    with terrace:
        assert "Installing OpenTofu" in terrace.printed
        assert "Installing Redis" in terrace.printed
        does_the_demo(terrace)

        terminal = Terminal(clone, home, alone)
        for step in steps:
            terminal.follow(step, typed="yes")

        run = Workspace(Tenant(terrace.api, "payments"), "database").run.read()
        assert (run["status"], [vote["user"] for vote in run["approvals"]]) == ("applied", ["admin"])
