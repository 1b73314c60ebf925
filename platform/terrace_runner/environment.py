"""The environment and variable files of the programs that the runner starts."""

import json
import os
import ssl
from pathlib import Path

from terrace_runner.work import Folders, Work

CA_VARIABLES = ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE")
NOT_INHERITED = ("TF_", "TOFU_", "TERRACE_", "PYTHON")


def base_environment(work: Work, folders: Folders) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    proxies = {spell(f"{kind}_proxy"): url for kind, url in work.proxies.items() for spell in (str.lower, str.upper)}
    return (
        proxies
        | inherited
        | _trust(work, folders)
        | {
            "HOME": str(folders.home),
            # The runner reads the messages of git.
            "LANGUAGE": "en",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOW_PROTOCOL": "https:http:ssh:git" + (":file" if work.allow_local_sources else ""),
            "GIT_SSH_COMMAND": "ssh -o BatchMode=yes",
        }
    )


def _trust(work: Work, folders: Folders) -> dict[str, str]:
    """The operator's CA beside the public ones, under each name that common tools look for."""
    if not work.private_ca:
        return {}
    public = ssl.get_default_verify_paths().cafile
    bundle = folders.root / "ca-bundle.pem"
    bundle.write_bytes((Path(public).read_bytes() if public else b"") + f"\n{work.private_ca}\n".encode())
    return dict.fromkeys(CA_VARIABLES, str(bundle))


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
