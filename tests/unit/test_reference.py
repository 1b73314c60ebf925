"""docs/reference/ names everything that the code has."""

import re
from pathlib import Path
from typing import get_args

import pytest
from django.core.management import CommandError, call_command

from terrace.fleet.filters import TRAITS
from terrace.operations.management.commands.generate import generated_files
from terrace.operations.reference.blocks import fill
from terrace.operations.reference.fields import FieldTables
from terrace.runs.artifacts.progress import Standing
from terrace.runs.models import Status, WaitingFor
from terrace.workspaces.models import Readiness, RunStatus
from terrace_cli.errors import Code

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "platform/terrace/config"
SET_PAGE = "<!-- generated: spec {} -->\n<!-- end -->\n<!-- generated: status -->\n<!-- end -->\n"


def page(name):
    return (ROOT / "docs/reference" / name).read_text()


def first_column(text):
    return {name for cell in re.findall(r"^\|? ?(`.*?) \|", text, re.MULTILINE) for name in cell.split("`")[1::2]}


def test_the_tables_of_settings_name_exactly_the_variables_that_the_server_reads():
    read = set(re.findall(r'\benv\.(?!database\()\w+\(\s*"([A-Z_]+)"', (CONFIG / "settings.py").read_text()))
    read |= set(re.findall(r'\b(?:text|words|number)\("([A-Z_]+)"', (CONFIG / "env.py").read_text()))
    assert first_column(page("settings.md") + page("limits.md")) == read


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("statuses.md", Status.values),
        ("statuses.md", WaitingFor.values),
        ("statuses.md", RunStatus.values),
        ("statuses.md", set(Readiness.values) - {Readiness.CURRENT}),
        ("statuses.md", get_args(Standing)),
        ("pages.md", TRAITS),
        ("cli.md", [code.value for code in Code]),
    ],
    ids=["run", "waitingFor", "runStatus", "ready", "progress", "filters", "exit codes"],
)
def test_a_page_names_every_value(name, values):
    assert [value for value in values if f"`{value}`" not in page(name)] == []


def test_generating_replaces_only_what_is_between_the_markers():
    text = "Before\n<!-- generated: a b -->\nold\n<!-- end -->\nAfter\n"
    assert fill(text, str.split) == "Before\n<!-- generated: a b -->\n\na\nb\n\n<!-- end -->\nAfter\n"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (SET_PAGE.format("description variables allWorkspaces"), "add spec.enforced"),
        (SET_PAGE.format("description description"), "spec.description is unknown, or is listed twice"),
        (SET_PAGE.format("colour"), "spec.colour is unknown"),
        ("<!-- generated: spec -->\nProse\n<!-- generated: status -->\n<!-- end -->\n", "needs a line of its own"),
    ],
    ids=["missing", "twice", "unknown", "unclosed"],
)
def test_a_page_with_wrong_markers_is_refused(text, problem):
    with pytest.raises(ValueError, match=problem):
        FieldTables().fill("variable-set.md", text)


def test_the_check_finds_a_flag_that_the_page_lacks(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    for name, text in generated_files().items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.replace("`--no-upload`", "`--other`") if name.endswith("cli.md") else text)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CommandError, match=r"stale: docs/reference/cli\.md$"):
        call_command("generate", "--check")
