"""Terrace as people install it: from a wheel or a git URL. test_getting_started.py starts from a fresh clone."""

import subprocess
import sys

import pytest

from tests.support.first_start import does_the_demo, published
from tests.support.local import LocalTerrace


@pytest.mark.slow
def test_the_demo_has_a_second_approver_a_replacement_and_drift(tmp_path):
    with LocalTerrace(tmp_path, "--demo") as terrace:
        does_the_demo(terrace)
        assert "process ended" not in terrace.printed


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, origin):
    clone = published(tmp_path / "terrace")
    requirement = f"git+{clone.url}"
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, clone.path], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", requirement], check=True)

    with LocalTerrace(tmp_path, "--demo", command=[tmp_path / "venv/bin/terrace"], migrated=False) as terrace:
        does_the_demo(terrace)
