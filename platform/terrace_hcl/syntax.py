"""The structure of an HCL file. Expressions stay as they were written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

# The grammar misreads these escapes after a third `$` or `%`, so it gets two non-characters in their place.
STAND_INS = {"$${": "\ufdd0", "%%{": "\ufdd1"}
TEMPLATE_PARTS = {"template_interpolation", "template_directive"}
ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|\$\$\{|%%\{')
SIMPLE = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\", "$${": "${", "%%{": "%{"}


@dataclass(frozen=True)
class Attribute:
    name: str
    line: int
    expression: Node

    @property
    def text(self) -> str:
        return _text(self.expression)

    @property
    def string(self) -> str | None:
        """Its value, if it is a plain string or heredoc."""
        inner = self.expression
        while inner.type in ("expression", "literal_value", "template_expr") and inner.child_count == 1:
            inner = inner.children[0]
        if any(child.type in TEMPLATE_PARTS for child in inner.children):
            return None
        if inner.type == "heredoc_template":
            return _heredoc(_text(inner))
        return _unquoted(_text(inner)) if inner.type in ("string_lit", "quoted_template") else None

    @property
    def is_constant(self) -> bool:
        """False only when it certainly refers to something, or calls a function."""
        nodes = list(_walk(self.expression))
        if any(node.type in ("for_expr", "template_for") for node in nodes):
            return True
        keys = {_text(node.children[0]) + str(node.start_byte) for node in nodes if node.type == "object_elem"}
        references = (node for node in nodes if node.type in ("variable_expr", "function_call"))
        return all(_text(node) + str(node.start_byte) in keys for node in references)


@dataclass(frozen=True)
class Body:
    """A file or a block. A part that is malformed is left out, and the rest is still read."""

    node: Node

    @property
    def attributes(self) -> list[Attribute]:
        return [
            Attribute(_text(item.children[0]), line_of(item), item.named_children[-1])
            for item in self._items("attribute")
        ]

    def blocks(self, kind: str) -> Iterator[tuple[list[str], "Body"]]:
        for block in self._items("block"):
            name, *labels = (
                _text(part).strip('"') for part in block.children if part.type in ("identifier", "string_lit")
            )
            if name == kind:
                yield labels, Body(block)

    def _items(self, kind: str) -> list[Node]:
        bodies = [child for child in self.node.children if child.type == "body"]
        return [item for body in bodies for item in body.children if item.type == kind]


def parse(text: str) -> Body:
    for escape, stand_in in STAND_INS.items():
        text = text.replace(escape, stand_in)
    return Body(Parser(_language()).parse(f"{text}\n".encode(errors="replace")).root_node)


def first_fault(body: Body) -> int | None:
    """The line of the first syntax error. For something left open, the line where it began."""
    for node in _walk(body.node):
        # The grammar lets a quoted string run over a line break, which HCL does not.
        is_open = node.type in ("string_lit", "template_literal") and node.parent and _spills(node, node.parent)
        if node.is_missing and node.parent:
            return line_of(node.parent)
        if node.is_error or is_open:
            good = [child for child in node.children[:1] if child.type in ("body", "attribute") and not child.has_error]
            return line_of(node.children[1] if good and node.child_count > 1 else node)
    return None


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def _spills(node: Node, parent: Node) -> bool:
    return (node.type == "string_lit" or parent.type == "quoted_template") and "\n" in _text(node)


@cache
def _language() -> Language:
    return Language(tree_sitter_hcl.language())


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def _text(node: Node) -> str:
    text = (node.text or b"").decode(errors="replace")
    for escape, stand_in in STAND_INS.items():
        text = text.replace(stand_in, escape)
    return text


def _unquoted(literal: str) -> str:
    return ESCAPE.sub(lambda found: SIMPLE.get(found[0]) or chr(int(found[0][2:], 16)), literal[1:-1])


def _heredoc(source: str) -> str:
    opener, *lines, _ = source.split("\n")
    if opener.startswith("<<-"):
        # As in the engine, a blank line neither counts nor is trimmed.
        indent = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
        lines = [line[indent:] if line.strip() else line for line in lines]
    return "".join(f"{line}\n" for line in lines).replace("$${", "${").replace("%%{", "%{")
