"""Files that lie beside code, but hold secrets or caches, and so never travel with it."""

import re
from typing import IO

CODE_ENDINGS = (".tf", ".tofu", ".tf.json", ".tofu.json")
# `.terrace` is the data of `terrace up`, with its keys.
NEVER = re.compile(r"\.git|\.terraform|\.terrace|.*\.tfstate([-.~].*)?", re.IGNORECASE | re.DOTALL)
# Under any name: how a state begins, and the zip file of a saved plan, which holds the state.
HOLDS_STATE = re.compile(
    rb'\s*\{\s*"version":\s*\d+,\s*"terraform_version":\s*"[^"]*",\s*"serial"|PK\x03\x04.{26}tfplan', re.DOTALL
)


def is_private(name: str) -> bool:
    """Of a file's or a folder's own name."""
    return bool(NEVER.fullmatch(name)) and not name.endswith(CODE_ENDINGS)


def begins_like_state(content: IO[bytes]) -> bool:
    return bool(HOLDS_STATE.match(content.read(200)))
