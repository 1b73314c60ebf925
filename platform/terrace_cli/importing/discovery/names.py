"""Workspace names that depend only on a folder and its environment, so that a later run gives the same ones."""

import hashlib
import re
import unicodedata
from collections import Counter

# Leaves room in a commit status and in the names of Secrets.
LONGEST = 100


def unique_names(wanted: list[tuple[str, str]]) -> list[str]:
    """Each is given as words and an identity. All that would share a name get a suffix: none takes another's name."""
    plain = [_name(words, identity) for words, identity in wanted]
    uses = Counter(plain)
    return [
        name if uses[name] == 1 else _with_suffix(name, identity)
        for name, (_, identity) in zip(plain, wanted, strict=True)
    ]


def _name(words: str, identity: str) -> str:
    letters = "".join(char for char in unicodedata.normalize("NFKD", words) if not unicodedata.combining(char))
    name = re.sub("[^a-z0-9]+", "-", letters.lower()).strip("-")
    return name if name and letters.isascii() and len(name) <= LONGEST else _with_suffix(name, identity)


def _with_suffix(name: str, identity: str) -> str:
    digest = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:6]
    return f"{name[: LONGEST - 7].rstrip('-') or 'root'}-{digest}"
