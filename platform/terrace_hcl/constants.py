"""Checks that an attribute's expression is well formed, and is something that a variables file may hold."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

from terrace_hcl.outline import INVALID, Attribute
from terrace_hcl.text import Unreadable

# Valid forms that the grammar misreads. Only their shape matters here, so a digit can stand in.
MISREAD = re.compile(r"\$\$\{|%%\{|\b\d+[eE][-+]?\d+\b")


def check_constant(attribute: Attribute) -> None:
    source = f"value = {MISREAD.sub('0', attribute.expression)}\n".encode(errors="replace")
    nodes = list(_walk(Parser(_language()).parse(source).root_node))
    for node in nodes:
        if node.is_error or node.is_missing:
            raise Unreadable(attribute.line + min(node.start_point[0], attribute.expression.count("\n")), INVALID)
    if sum(node.type in ("attribute", "block") for node in nodes) > 1:
        raise Unreadable(attribute.line, "each setting needs a line of its own")
    # A `for` brings names of its own, which are left for the engine to judge.
    if any(node.type in ("for_expr", "template_for") for node in nodes):
        return
    keys = {node.children[0].byte_range for node in nodes if node.type == "object_elem"}
    for node in nodes:
        if node.type in ("variable_expr", "function_call") and node.byte_range not in keys:
            cause = f"the value of {attribute.name} must be a constant; text needs double quotes"
            raise Unreadable(attribute.line + node.start_point[0], cause)


@cache
def _language() -> Language:
    return Language(tree_sitter_hcl.language())


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)
