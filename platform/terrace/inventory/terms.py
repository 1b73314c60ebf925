"""How a search's words match an address, and the terms by which an index finds it.

A word matches from the beginning of any word of the address: `vpc` and `aws_v` match `aws_vpc.main`, and `pc` does not.
Each term of a word that matches is therefore the beginning of a term of the address.
"""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise

AT_WORD = r"(?<![^\W_])"
# It takes in the next name too, since `aws_vpc.this` can be rare where both of its halves are everywhere.
TERM = re.compile(AT_WORD + r"(?=([^\W_][-\w]{0,39}(?:\.[-\w]{0,39})?))")
TERM_BYTES = 40
MOST_WORDS = 10
MOST_LOOKUPS = 4


def words_of(search: str) -> list[str]:
    return search.casefold().split()[:MOST_WORDS]


def terms_of(addresses: Iterable[str]) -> list[bytes]:
    """Without those that another begins with."""
    terms = sorted({_stored(term) for address in addresses for term in TERM.findall(address.casefold())})
    return [term for term, following in pairwise([*terms, b""]) if not following.startswith(term)]


def lookups_for(words: list[str]) -> list[bytes]:
    """The few terms that are likely to rule out the most sheets. Empty if no word has a letter or a digit."""
    kept: list[str] = []
    for term in sorted({term for word in words for term in TERM.findall(word)}, key=lambda term: (-len(term), term)):
        if len(kept) < MOST_LOOKUPS and not any(term in longer for longer in kept):
            kept.append(term)
    return list(map(_stored, kept))


def matcher(words: list[str]) -> Callable[[str], bool]:
    patterns = [(word, re.compile((AT_WORD if word[0].isalnum() else "") + re.escape(word))) for word in words]

    def matches(address: str) -> bool:
        folded = address.casefold()
        return all(word in folded and pattern.search(folded) for word, pattern in patterns)

    return matches


def _stored(term: str) -> bytes:
    return term.encode()[:TERM_BYTES]
