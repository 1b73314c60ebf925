"""The blocks of the engine's CLI configuration that lead Terrace's own names to the runner."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from terrace_protocol.work import Work, host_name
from terrace_runner.disk.folders import Folders

# The engines refuse any other, such as an IPv6 address.
HOST = re.compile(r"[-.a-z0-9]+(:[0-9]+)?")
DECLARED = re.compile(r'^\s*(host|credentials)\s+"([^"]+)"', re.MULTILINE)
# By the kind of block, and then by host.
Blocks = dict[str, dict[str, dict[str, Any]]]


def note_own_hosts(work: Work, folders: Folders, services: dict[str, str]) -> None:
    hosts = list(filter(HOST.fullmatch, work.own_hosts))
    blocks = {
        "host": {host: {"services": services} for host in hosts},
        # The `remote` backend insists on one.
        "credentials": {host: {"token": "none"} for host in hosts},
    }
    folders.own_hosts.write_text(json.dumps(blocks))


def own_hosts_text(folders: Folders, beside: str = "") -> str:
    """Without the blocks that the text `beside` has."""
    taken = {(kind, host_name(host)) for kind, host in DECLARED.findall(beside)}
    return "".join(
        f'{kind} "{host}" {_as_hcl(body)}\n'
        for kind, hosts in _blocks(folders).items()
        for host, body in hosts.items()
        if (kind, host) not in taken
    )


def with_own_hosts(environment: dict[str, str], folders: Folders) -> dict[str, str]:
    """The engine reads one file only. So if the workspace names its own, the engine gets a copy with these blocks."""
    given = environment.get("TF_CLI_CONFIG_FILE", "")
    if Path(given) == folders.cli_config:
        return environment
    # The engine says what is wrong with a file that cannot be read.
    with suppress(OSError, ValueError, TypeError):
        text = (folders.main.resolve() / given).read_text("utf-8") if given else ""
        if text.lstrip().startswith("{"):
            document = json.loads(text)
            added = {kind: hosts | document.get(kind, {}) for kind, hosts in _blocks(folders).items()}
            text = json.dumps(document | added)
        else:
            text += f"\n{own_hosts_text(folders, text)}"
        folders.extended_cli_config.write_text(text, "utf-8")
        return environment | {"TF_CLI_CONFIG_FILE": str(folders.extended_cli_config)}
    return environment


def _blocks(folders: Folders) -> Blocks:
    return dict(json.loads(folders.own_hosts.read_bytes()))


def _as_hcl(value: dict[str, Any] | str) -> str:
    if isinstance(value, str):
        return json.dumps(value)
    return "{\n" + "".join(f"{json.dumps(key)} = {_as_hcl(item)}\n" for key, item in value.items()) + "}"
