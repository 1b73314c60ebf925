"""Cuts HCL into its attributes and blocks, by brackets, strings and comments alone.

The Python parsers each reject some valid expressions, and one such expression must not hide a module's declarations.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from terrace_hcl.text import Unreadable, line_counter

# Python's own classes differ from HCL's: \w lacks the combining marks, and \s has four control characters more.
WORD = r"(?:\w|[^\x00-\x7f\s])"
BLANK = r"[^\S\n\x1c-\x1f]"
NAME = re.compile(rf"[^\W\d](?:{WORD}|-)*+")
TOKEN = re.compile(
    rf"(?P<space>[ \t\r]+|\#[^\n]*|//[^\n]*|/\*.*?\*/)|(?P<newline>\n)|<<-?(?P<heredoc>{NAME.pattern})\r?\n"
    r'|(?P<quote>")|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<endless_comment>/\*.*)'
    rf"|(?P<name>{NAME.pattern})|(?P<number>[0-9]+(?:\.?[eE][-+]?[0-9]+)?)|.",
    re.DOTALL,
)
# Between brackets, only a token that begins like this can open or close something.
STRUCTURE = re.compile(r'[#"()\[\]{}]|/[/*]|<<')
IN_STRING = re.compile(r'\\.|\$\$\{|%%\{|(?P<template>[$%]\{)|(?P<end>["\n]|\Z)')
TEMPLATE = re.compile(r"(?<!\$)\$\{|(?<!%)%\{")
IN_HEREDOC = re.compile(rf"(?P<template>{TEMPLATE.pattern})|^{BLANK}*+(?P<end>{NAME.pattern})(?={BLANK}*+$)", re.M)
ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|\$\$\{|%%\{')
SIMPLE = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\", "$${": "${", "%%{": "%{"}
INDENT = re.compile(rf"{BLANK}*+(?=.)")
INVALID = "this is not valid HCL"
# More than any block has labels. Of a longer statement's other parts, only the last is kept.
MOST_PARTS = 8


@dataclass(frozen=True)
class Attribute:
    name: str
    line: int
    expression: str
    # Its value, if it is a plain string or heredoc.
    string: str | None
    # Where the expression begins in the text.
    at: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Block:
    name: str
    line: int
    labels: list[str]
    body: str
    # Where the body begins in the text.
    at: int = field(default=0, compare=False)


def outline(text: str) -> Iterator[Attribute | Block]:
    """Of a file or a block's body. For something that is left open, the error has the line where its setting began."""
    spans, position, line, line_at = list[tuple[int, int]](), 0, 1, line_counter(text)
    text += "\n"
    try:
        while token := TOKEN.match(text, position):
            if not spans and token.lastgroup not in ("space", "newline"):
                line = line_at(position)
            position = end_of(token, text)
            if token.lastgroup == "newline" and spans:
                yield _statement(text, spans, line)
                spans = []
            elif token.lastgroup not in ("space", "newline"):
                spans[MOST_PARTS:] = [(token.start(), position)]
    except Unreadable:
        raise
    except RecursionError:
        raise Unreadable(line, "this is nested too deeply") from None
    except ValueError:
        raise Unreadable(line, f"{INVALID}: a quote, bracket, heredoc or comment lacks its other end") from None


def blocks_in(text: str, *names: str) -> Iterator[Block]:
    return (item for item in outline(text) if isinstance(item, Block) and item.name in names)


def attributes_in(text: str) -> Iterator[Attribute]:
    return (item for item in outline(text) if isinstance(item, Attribute))


def _statement(text: str, spans: list[tuple[int, int]], line: int) -> Attribute | Block:
    name, *rest = (text[start:end] for start, end in spans)
    if NAME.fullmatch(name) and len(rest) > 1 and rest[0] == "=":
        try:
            string = _string(rest[1]) if len(rest) == 2 else None
        except (ValueError, OverflowError):
            raise Unreadable(line, f"{INVALID}: an escape stands for no character") from None
        return Attribute(name, line, text[spans[2][0] : spans[-1][1]], string, spans[2][0])
    if NAME.fullmatch(name) and rest and rest[-1].startswith("{"):
        return Block(name, line, [label.strip('"') for label in rest[:-1]], rest[-1][1:-1], spans[-1][0] + 1)
    raise Unreadable(line, f'{INVALID}: each setting is name = "value"')


def end_of(token: re.Match[str], text: str) -> int:
    """Past the token, and all that it opens. Raises ValueError if that is left open."""
    if token.lastgroup == "open":
        return _past_closer(text, token.end())
    if token.lastgroup in ("quote", "heredoc"):
        return past_template(token, text, lambda start: _past_closer(text, start))
    if token.lastgroup in ("close", "endless_comment"):
        raise ValueError
    return token.end()


def past_template(token: re.Match[str], text: str, past_braces: Callable[[int], int]) -> int:
    """Past the string or heredoc that the token opens. `past_braces` reads on from after each `${` and `%{`."""
    stop, closer = (IN_HEREDOC, token["heredoc"]) if token["heredoc"] else (IN_STRING, '"')
    position = token.end()
    while (found := stop.search(text, position)) and found["end"] not in ("", "\n"):
        if found["end"] == closer:
            return found.end()
        position = past_braces(found.end()) if found["template"] else found.end()
    raise ValueError


def _past_closer(text: str, position: int) -> int:
    while (found := STRUCTURE.search(text, position)) and (token := TOKEN.match(text, found.start())):
        if token.lastgroup == "close":
            return token.end()
        position = end_of(token, text)
    raise ValueError


def unescaped(text: str) -> str:
    """Of what stands between quotes."""
    return ESCAPE.sub(lambda found: SIMPLE.get(found[0]) or chr(int(found[0][2:], 16)), text)


def _string(source: str) -> str | None:
    if TEMPLATE.search(source) or not source.startswith(('"', "<<")):
        return None
    if source.startswith('"'):
        return unescaped(source[1:-1])
    opener, *lines, _ = source.split("\n")
    if opener.startswith("<<-"):
        # As in the engine, a blank line neither counts nor is trimmed.
        indent = min((found.end() for line in lines if (found := INDENT.match(line))), default=0)
        lines = [line[indent:] if INDENT.match(line) else line for line in lines]
    return "".join(f"{line}\n" for line in lines).replace("$${", "${").replace("%%{", "%{")
