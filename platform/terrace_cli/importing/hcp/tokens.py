"""Finds the token for a host where the stock CLI keeps it, in the stock CLI's order."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from terrace_cli.api.logins import address
from terrace_cli.errors import Code, Problem
from terrace_hcl.outline import attributes_in, blocks_in
from terrace_hcl.text import Unreadable


def token_for(host: str) -> str:
    for token in _tokens(host):
        if token.strip():
            return token.strip()
    raise Problem(f"There is no token for {host}. Run `terraform login {host}`, or set TFE_TOKEN.", Code.DENIED)


def _tokens(host: str) -> Iterator[str]:
    for name, token in os.environ.items():
        spelled = name.removeprefix("TF_TOKEN_").replace("__", "-").replace("_", ".")
        if name.startswith("TF_TOKEN_") and spelled.lower() == host:
            yield token
    home = Path.home()
    chosen = os.environ.get("TF_CLI_CONFIG_FILE")
    # A chosen file takes the place of all the others.
    for file in [Path(chosen)] if chosen else [home / ".terraform.d/credentials.tfrc.json", home / ".terraformrc"]:
        try:
            yield from (token for name, token in _credentials_in(file) if name.lower() == host)
        except FileNotFoundError:
            continue
        except (ValueError, AttributeError, TypeError, Unreadable):
            raise Problem(f"The credentials in {file} cannot be read.") from None
    # These say which host TFE_TOKEN is for.
    meant = os.environ.get("TFE_HOSTNAME") or os.environ.get("TFE_ADDRESS")
    if not meant or address(meant) == address(host):
        yield os.environ.get("TFE_TOKEN", "")


def _credentials_in(file: Path) -> Iterator[tuple[str, str]]:
    text = file.read_text(encoding="utf-8")
    if text.lstrip().startswith("{"):
        yield from (
            (name, item.get("token", "") + "") for name, item in json.loads(text).get("credentials", {}).items()
        )
        return
    for block in blocks_in(text, "credentials"):
        for item in attributes_in(block.body):
            if item.name == "token" and block.labels:
                yield block.labels[0], item.string or ""
