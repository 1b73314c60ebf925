"""Keeps secrets out of the inventory: those in `for_each` keys, and those in modules' sources."""

import re
from collections.abc import Iterable, Iterator

from terrace.core.schema import storable
from terrace_hcl.outline import unescaped
from terrace_masking.redactor import MASK, Redactor
from terrace_masking.values import STRING_KEY, digest_of

UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
OPEN_KEY = re.compile(r'(?<=\[)"(?:[^"\\]|\\.)*["\\]?…$')
LONGEST = 500


class Mask:
    def __init__(self, redactor: Redactor, hidden: Iterable[str] = ()) -> None:
        self._redactor, self._hidden = redactor, set(hidden)

    def address(self, address: str) -> str:
        masked = STRING_KEY.sub(lambda key: "[sensitive]" if self._is_secret(key[1]) else key[0], address)
        # Half a key would not be recognised if it became sensitive later.
        return OPEN_KEY.sub("…", one_line(masked))

    def text(self, text: str) -> str:
        return MASK if self._is_hidden(text) else one_line(self._redactor.redact(text))

    def _is_secret(self, quoted_key: str) -> bool:
        key = _meaning(quoted_key)
        return key == MASK or self._is_hidden(key) or self._redactor.finds(key)

    def _is_hidden(self, text: str) -> bool:
        return bool(self._hidden) and digest_of(text) in self._hidden


def keys_in(text: str) -> Iterator[str]:
    return map(_meaning, STRING_KEY.findall(text))


def one_line(text: str) -> str:
    """Cut only after masking, which must see a secret whole."""
    line = UNPRINTABLE.sub("\ufffd", storable(text))
    return line if len(line) <= LONGEST else f"{line[: LONGEST - 1]}…"


def _meaning(quoted_key: str) -> str:
    try:
        return unescaped(quoted_key)
    except (ValueError, OverflowError):
        # No engine writes such an escape.
        return MASK
