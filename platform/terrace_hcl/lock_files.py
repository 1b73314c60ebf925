"""Whose a dependency lock file is, and the addresses of providers."""

import re
from contextlib import suppress

from terrace_hcl.outline import blocks_in
from terrace_hcl.text import Unreadable, decode

NAME = ".terraform.lock.hcl"
REGISTRIES = {"terraform": "registry.terraform.io/", "tofu": "registry.opentofu.org/"}
BUILT_IN = "terraform.io/builtin/"
IN_STATE = re.compile(r'provider\["([^"]+)"\]')


def engine_of_lock_file(content: bytes) -> str:
    """Empty if it does not tell. OpenTofu can name Terraform's registry too, so its own heading counts first."""
    if b'"tofu init"' in content:
        return "tofu"
    with suppress(Unreadable):
        engines = engines_of({"".join(block.labels).lower() for block in blocks_in(decode(content), "provider")})
        return min(engines, key=lambda engine: engine != "tofu", default="")
    return ""


def engines_of(providers: set[str]) -> set[str]:
    """Those whose own registry these providers name."""
    return {engine for engine, host in REGISTRIES.items() if any(item.startswith(host) for item in providers)}


def provider_named_in(reference: str) -> str:
    """The address, as a lock file has it, in the `provider` of a state's resource. Empty if there is none."""
    return found[1].lower() if (found := IN_STATE.search(reference)) else ""
