"""The environment and variable files of the programs that the runner starts."""

import json
import os
from pathlib import Path

from terrace_runner.work import Folders, Work

NOT_INHERITED = ("TF_", "TOFU_", "TERRACE_", "PYTHON")


def base_environment(work: Work, folders: Folders) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    return inherited | {
        "HOME": str(folders.home),
        # The runner reads the messages of git.
        "LANGUAGE": "en",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:git" + (":file" if work.allow_local_sources else ""),
        "GIT_SSH_COMMAND": "ssh -o BatchMode=yes",
    }


def engine_environment(work: Work, folders: Folders) -> dict[str, str]:
    given = {variable["key"]: variable["value"] for variable in work.variables if variable["environmentVariable"]}
    fixed = {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "TF_WORKSPACE": "default", "CHECKPOINT_DISABLE": "1"}
    return base_environment(work, folders) | given | fixed


def write_variable_files(work: Work, folders: Folders) -> list[Path]:
    """Values go in files: a command line is visible to other processes, and JSON strings are never interpolated."""
    inputs = [variable for variable in work.variables if not variable["environmentVariable"]]
    files = []
    if literals := {variable["key"]: variable["value"] for variable in inputs if not variable["hcl"]}:
        files.append(folders.variables / "values.tfvars.json")
        # One a line, because an error quotes the whole line.
        files[-1].write_text(json.dumps(literals, indent=0, ensure_ascii=False), encoding="utf-8")
    for index, variable in enumerate(variable for variable in inputs if variable["hcl"]):
        # A file each, so that a syntax error names its variable and cannot swallow the next.
        files.append(folders.variables / f"{index}-{variable['key'][:100]}.tfvars")
        files[-1].write_text(f"{variable['key']} = {variable['value'].lstrip()}\n", encoding="utf-8")
    return files
