"""Knows a run's secrets, and finds them in text and in values."""

import mmap
import re
import threading
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import partial
from typing import Any

from terrace_masking.search import Search
from terrace_masking.spellings import SHORTEST_PART, encodings, escapings, lines_of, pieces_of
from terrace_masking.values import parts_of, text_of, to_json

MASK = "(sensitive value)"
# Shorter values occur by chance in almost every text, so they are hidden only where they are a whole value.
SHORTEST_IN_TEXT = 4
PLAIN = re.compile("[a-z]{1,12}|[0-9]{1,5}")
# Settings such as 3 or "prod". They are everywhere, so one counts only where a provider is seen to have copied it.
COMMON = re.compile("(?s:.{1,3})|[a-z]{1,7}")
KEYWORDS = {"", "true", "false", "null"}
# The engine wraps long messages, so any white space matches any other.
SPACE = re.compile(rb"\s+")


class Match(IntEnum):
    """What it means to find a needle."""

    # It counts only between other characters than letters and digits.
    WORD = 0
    # It may be there by chance, like a plain word, or a line that a private key shares with its public key.
    POSSIBLE = 1
    CERTAIN = 2


class Redactor:
    def __init__(self, given: Iterable[str] = ()) -> None:
        self._given: set[str] = set()
        self._marked: set[str] = set()
        # Marked lists and objects as JSON, by their length, which spares most comparisons.
        self._collections = defaultdict[int, set[str]](set)
        self._needles: dict[bytes, Match] = {}
        self._search: Search | None = None
        # A thread can add a refreshed token while another searches.
        self._lock = threading.Lock()
        self.add_given(given)

    @property
    def knows_any(self) -> bool:
        return bool(self._given or self._marked or self._collections)

    def add_given(self, secrets: Iterable[str]) -> None:
        """Values that a person marked sensitive."""
        for secret in set(secrets) - self._given - KEYWORDS:
            self._given.add(secret)
            is_plain = PLAIN.fullmatch(secret)
            self._index(_spellings(secret, pieces_of(secret)), Match.POSSIBLE if is_plain else Match.CERTAIN)

    def add_marked(self, values: Iterable[Any], holder: Any = None) -> None:
        """Values of any type that the engine marks. A provider can copy any part of one to a place without a mark.

        `holder` is all of the attributes of the resource that they are in.
        """
        parts = [part for value in values for part in parts_of(value)]
        copied = Counter(map(text_of, parts_of(holder))) - Counter(map(text_of, parts)) if parts else Counter()
        for part in parts:
            if part and isinstance(part, dict | list):
                self._collections[len(part)].add(to_json(part))
            elif (text := text_of(part)) in KEYWORDS or text in self._marked:
                continue
            elif not COMMON.fullmatch(text):
                self._marked.add(text)
                self._index_marked(text)
            elif text in copied:
                self._marked.add(text)

    def redact(self, text: str) -> str:
        if not (spans := sorted(self._spans(text))):
            return text
        data, kept, done = _bytes(text), list[bytes](), 0
        place = _Places(data)
        for start, end in spans:
            if not kept or place(start) >= done:
                kept.append(data[done : place(start)])
            done = max(done, place(end - 1) + 1)
        return MASK.encode().join([*kept, data[done:]]).decode(errors="surrogatepass")

    def finds(self, text: str, *, surely: bool = False) -> bool:
        return text in self._given or any(self._spans(text, Match.CERTAIN if surely else Match.WORD))

    def is_copy(self, value: Any) -> bool:
        """Whether it equals a secret, or a part of one."""
        if isinstance(value, dict | list):
            return len(value) in self._collections and to_json(value) in self._collections[len(value)]
        return (text := text_of(value)) in self._given or text in self._marked

    def hides(self, value: Any, *, surely: bool = False) -> bool:
        """Whether anything in the value is a secret or contains one, the keys included."""
        finds = partial(self.finds, surely=surely)
        return self.knows_any and any(
            self.is_copy(part) or any(map(finds, part if isinstance(part, dict) else [text_of(part)]))
            for part in parts_of(value)
        )

    def _index_marked(self, text: str) -> None:
        if len(text.strip()) >= SHORTEST_PART:
            self._index(
                [next(encodings(text)), *escapings(text)], Match.POSSIBLE if PLAIN.fullmatch(text) else Match.CERTAIN
            )
            self._index((form for line in lines_of(text) for form in escapings(line)), Match.POSSIBLE)
        elif len(text.strip()) >= SHORTEST_IN_TEXT:
            self._index(escapings(text), Match.WORD if PLAIN.fullmatch(text) else Match.CERTAIN)

    def _index(self, forms: Iterable[str], match: Match) -> None:
        with self._lock:
            for needle in (SPACE.sub(b" ", _bytes(form)).strip() for form in forms):
                self._needles[needle] = max(match, self._needles.get(needle, match))
            self._search = None

    def _spans(self, text: str, least: Match = Match.WORD) -> Iterator[tuple[int, int]]:
        """In the text's bytes, with each stretch of white space as one."""
        if not (text and self._needles):
            return
        with self._lock:
            search = self._search = self._search or Search(self._needles)
        data = SPACE.sub(b" ", _bytes(text))
        for start, needle in search.hits(data):
            match, end = self._needles[needle], start + len(needle)
            is_inside_word = data[start - 1 : start].isalnum() or data[end : end + 1].isalnum()
            if match >= least and not (match == Match.WORD and is_inside_word):
                yield start, end


def occurring(secrets: Iterable[str], text: bytes | mmap.mmap) -> set[str]:
    """Those of the secrets that a JSON file holds whole, in any spelling. A short one must be a string of its own."""
    owners = defaultdict[bytes, set[str]](set)
    for secret in set(secrets) - KEYWORDS:
        for form in _spellings(secret) or {to_json(secret)}:
            owners[_bytes(form)].add(secret)
    found = {needle for _, needle in Search(owners).hits(text)} if owners else set()
    return {secret for needle in found for secret in owners[needle]}


def _spellings(secret: str, pieces: Iterable[str] = ()) -> set[str]:
    if len(secret.strip()) < SHORTEST_IN_TEXT:
        return set()
    return {form for text in {secret, *pieces, *encodings(secret.strip())} for form in escapings(text)}


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class _Places:
    """Turns an offset that counts each stretch of white space as one byte into the real one."""

    def __init__(self, data: bytes) -> None:
        self._offsets, self._left_out = [0], [0]
        for stretch in re.finditer(rb"\s{2,}", data):
            self._left_out.append(self._left_out[-1] + len(stretch[0]) - 1)
            self._offsets.append(stretch.end() - self._left_out[-1])

    def __call__(self, offset: int) -> int:
        return offset + self._left_out[bisect_right(self._offsets, offset) - 1]
