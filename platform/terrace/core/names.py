"""Name types. Each error states its rule."""

import re
from typing import Annotated, ClassVar

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema


class Rule:
    # So that a CRD can refuse a name in words, and not only with a pattern.
    in_words: ClassVar[dict[tuple[str, int], str]] = {}

    def __init__(self, pattern: str, longest: int, words: str) -> None:
        self.pattern, self.longest, self.words = pattern, longest, f"must be at most {longest} {words}"
        self.in_words[f"^{pattern}$", longest] = self.words

    def holds(self, name: str) -> bool:
        return len(name) <= self.longest and re.fullmatch(self.pattern, name) is not None

    def check(self, name: str) -> str:
        if not self.holds(name):
            raise ValueError(self.words)
        return name

    def __get_pydantic_core_schema__(self, source: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self.check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {**handler(schema), "pattern": f"^{self.pattern}$", "maxLength": self.longest}


class Qualified(Rule):
    """A name that may begin with `<namespace>:`."""

    def holds(self, name: str) -> bool:
        namespace, colon, bare = name.rpartition(":")
        return super().holds(bare) and (not colon or NAMESPACE.holds(namespace))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        longest = NAMESPACE.longest + 1 + self.longest
        return {**handler(schema), "pattern": f"^({_LABEL}:)?{self.pattern}$", "maxLength": longest}


_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_WORDS = "lowercase letters, digits and '-', and start and end with a letter or digit"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_SUBDOMAIN_WORDS = "lowercase letters, digits, '-' and '.', and start and end with a letter or digit"
SECRET_KEY = Rule(
    r"\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*", 253, "ASCII letters, digits, '-', '_' and '.', not leading with '..'"
)

NAMESPACE = Rule(_LABEL, 63, _LABEL_WORDS)
_WORD, _HOST_PART = "[-A-Za-z0-9_+'&#]+", "[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?"
MAILBOX = Rule(
    rf"{_WORD}(\.{_WORD})*@{_HOST_PART}(\.{_HOST_PART})+", 254, "characters of one address, as in ops@example.com"
)

Mailbox = Annotated[str, MAILBOX]
NamespaceName = Annotated[str, NAMESPACE]
ObjectName = Annotated[str, Rule(_SUBDOMAIN, 253, _SUBDOMAIN_WORDS)]
SecretKey = Annotated[str, SECRET_KEY]
# These two leave room for the defaults made from them: `terrace-<name>` and `<name>-outputs`.
TENANT = Rule(_LABEL, 55, _LABEL_WORDS)
QUALIFIED_WORKSPACE = Qualified(_SUBDOMAIN, 245, _SUBDOMAIN_WORDS)
TenantName = Annotated[str, TENANT]
WorkspaceName = Annotated[str, Rule(_SUBDOMAIN, 245, _SUBDOMAIN_WORDS)]
QualifiedName = Annotated[str, Qualified(_SUBDOMAIN, 253, _SUBDOMAIN_WORDS)]
QualifiedWorkspaceName = Annotated[str, QUALIFIED_WORKSPACE]
Username = Annotated[
    str, Rule("[A-Za-z0-9][-A-Za-z0-9@.+_]*", 150, "letters, digits and '@.+-_', and start with a letter or digit")
]
VariableKey = Annotated[
    str, Rule("[A-Za-z_][-A-Za-z0-9_]*", 255, "ASCII letters, digits, '_' and '-', and start with a letter or '_'")
]
