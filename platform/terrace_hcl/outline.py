"""Cuts HCL into its attributes and blocks, by brackets, strings and comments alone.

The Python parsers each reject some valid expressions, and one such expression must not hide a module's declarations.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from terrace_hcl.text import Unreadable

TOKEN = re.compile(
    r"(?P<space>[ \t\r]+|\#[^\n]*|//[^\n]*|/\*.*?\*/)|(?P<newline>\n)|<<-?(?P<heredoc>[-\w]+)\r?\n"
    r'|(?P<quote>")|(?P<open>[(\[{])|(?P<close>[)\]}])|\w[-\w]*|.',
    re.DOTALL,
)
IN_STRING = re.compile(r'\\.|\$\$\{|%%\{|(?P<template>[$%]\{)|(?P<end>["\n]|\Z)')
TEMPLATE = re.compile(r"(?<!\$)\$\{|(?<!%)%\{")
ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|\$\$\{|%%\{')
SIMPLE = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\", "$${": "${", "%%{": "%{"}
NAME = re.compile(r"[^\W\d][-\w]*")
INVALID = 'this is not valid HCL; each setting is name = "value"'


@dataclass(frozen=True)
class Attribute:
    name: str
    line: int
    expression: str
    # Its value, if it is a plain string or heredoc.
    string: str | None


@dataclass(frozen=True)
class Block:
    name: str
    line: int
    labels: list[str]
    body: str


def outline(text: str) -> Iterator[Attribute | Block]:
    """Of a file or a block's body. For something that is left open, the error has the line where its setting began."""
    spans, position, line, counted = list[tuple[int, int]](), 0, 1, 0
    text += "\n"
    try:
        while token := TOKEN.match(text, position):
            if not spans and token.lastgroup not in ("space", "newline"):
                line, counted = line + text.count("\n", counted, position), position
            position = _end_of(token, text)
            if token.lastgroup == "newline" and spans:
                yield _statement(text, spans, line)
                spans = []
            elif token.lastgroup not in ("space", "newline"):
                spans.append((token.start(), position))
    except Unreadable:
        raise
    except (ValueError, OverflowError, RecursionError):
        raise Unreadable(line, INVALID) from None


def _statement(text: str, spans: list[tuple[int, int]], line: int) -> Attribute | Block:
    name, *rest = (text[start:end] for start, end in spans)
    if NAME.fullmatch(name) and len(rest) > 1 and rest[0] == "=":
        return Attribute(name, line, text[spans[2][0] : spans[-1][1]], _string(rest[1]) if len(rest) == 2 else None)
    if NAME.fullmatch(name) and rest and rest[-1].startswith("{"):
        return Block(name, line, [label.strip('"') for label in rest[:-1]], rest[-1][1:-1])
    raise Unreadable(line, INVALID)


def _end_of(token: re.Match[str], text: str) -> int:
    """Past the token, and all that it opens."""
    if token.lastgroup == "open":
        return _past_closer(text, token.end())
    if token.lastgroup == "quote":
        position = token.end()
        while (found := IN_STRING.search(text, position)) and found["end"] is None:
            position = _past_closer(text, found.end()) if found["template"] else found.end()
        if found and found["end"] == '"':
            return found.end()
    elif token.lastgroup == "heredoc":
        closer = re.compile(rf"^[^\S\n]*{re.escape(token['heredoc'])}(?=[^\S\n]*$)", re.MULTILINE)
        if found := closer.search(text, token.end()):
            return found.end()
    elif token.lastgroup != "close":
        return token.end()
    raise ValueError


def _past_closer(text: str, position: int) -> int:
    while token := TOKEN.match(text, position):
        if token.lastgroup == "close":
            return token.end()
        position = _end_of(token, text)
    raise ValueError


def _string(source: str) -> str | None:
    if TEMPLATE.search(source) or not source.startswith(('"', "<<")):
        return None
    if source.startswith('"'):
        return ESCAPE.sub(lambda found: SIMPLE.get(found[0]) or chr(int(found[0][2:], 16)), source[1:-1])
    opener, *lines, _ = source.split("\n")
    if opener.startswith("<<-"):
        # As in the engine, a blank line neither counts nor is trimmed.
        indent = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
        lines = [line[indent:] if line.strip() else line for line in lines]
    return "".join(f"{line}\n" for line in lines).replace("$${", "${").replace("%%{", "%{")
