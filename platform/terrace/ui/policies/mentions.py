"""Finds the resources that a policy's message names. Each message is read once, whatever the plan's size."""

import re

# A key that no resource has, such as `[*]`, still belongs to its step, so that `a.b[*]` does not name `a.b`.
STEP = r'\w[-\w]*+(?:\[(?:"(?:[^"\\]|\\.)*+"|[^\[\]"\s]*+)\]?)?+'
DOTTED = re.compile(rf"{STEP}(?:\.{STEP})*+")
# What follows an address is an attribute of that resource.
ADDRESS = re.compile(rf"(?:module\.{STEP}\.)*+(?:(?:data|ephemeral|action)\.)?+{STEP}\.{STEP}")
# As `sprintf` writes a key with %q, or inside a list.
ESCAPED_KEY = re.compile(r'\[\\"([^"\\]*+)\\"\]')


def addresses_in(message: str) -> set[str]:
    words = DOTTED.findall(ESCAPED_KEY.sub(r'["\1"]', message))
    return {found[0] for word in words if (found := ADDRESS.match(word))}
