"""Atlantis joins a step's arguments with spaces and hands them to `sh`, so quotes and variables count."""

import re
import shlex

# Stands for what only a shell on the Atlantis server could tell.
UNKNOWN = "\0"
EXPANSION = re.compile(r"\\.|\$(?P<bare>\w+)|\$\{(?P<braced>\w+)\}|\$\{[^}]*\}|\$\([^)]*\)|`[^`]*`|\$\S", re.DOTALL)
PIECE = re.compile(
    rf"""'[^']*'|(?P<quoted>"(?:\\.|[^"\\])*")|(?P<special>[;|&<>*?]|\{{\{{.*?\}}\}})|{EXPANSION.pattern}""", re.DOTALL
)


def words_of(line: str, variables: dict[str, str]) -> list[str]:
    """Raises ValueError if a quote is left open."""

    def expanded(found: re.Match[str]) -> str:
        return variables.get(found["bare"] or found["braced"] or "", UNKNOWN)

    def in_quotes(found: re.Match[str]) -> str:
        if found[0].startswith("\\"):
            return found[0][1] if found[0][1] in '$`"\\' else found[0]
        return expanded(found)

    def piece(found: re.Match[str]) -> str:
        if found["quoted"]:
            return shlex.quote(EXPANSION.sub(in_quotes, found[0][1:-1]))
        if found[0].startswith(("'", "\\")):
            return found[0]
        return " ".join(map(shlex.quote, expanded(found).split()))

    return shlex.split(PIECE.sub(piece, line))


def echoed(command: str, variables: dict[str, str]) -> str | None:
    """What a plain `echo` prints. None for any other command."""
    try:
        program, *words = words_of(command, variables)
    except ValueError:
        return None
    text = " ".join(words)
    is_plain = not (re.search(r"[\0\\]|^-", text) or "\n" in command.strip() or re.search(r"\s[#~]", command))
    return text if program == "echo" and is_plain else None
