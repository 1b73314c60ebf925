"""Keeps literal secrets out of what is printed. Every member of a tenant can read a spec."""

import re
from typing import Any

from pydantic.alias_generators import to_snake

from terrace.workspaces.sources import holds_credentials
from terrace_cli.importing.drafting.draft import Draft
from terrace_cli.importing.reading.documents import plain
from terrace_cli.importing.reading.fields import Field

SECRET_NAME = re.compile(
    r"^tf_token_|passw(or)?d$|(^|[-_.])(passphrase|secret|token|conn_str|http_auth|key_material"
    r"|(secret|access|private|api|encryption|client|customer)[-_]?key)$"
)
# A switch, or the expansion of another environment variable.
NO_SECRET = re.compile(r"(?i)|true|false|\$\(\w+\)")
PASSWORD_IN_URL = re.compile(r"://[^/?\s:]*:(?!\$\()[^/?\s]+@|-----BEGIN [A-Z ]*PRIVATE KEY")
USER_INFO = re.compile(r"(?<=http://)[^/?]*@|(?<=https://)[^/?]*@|(?<=://)[^/?:]*:[^/?]*@")
INNER_PAIR = re.compile(r'([-\w]+)"?\s*[=:]\s*"([^"]*)')
SECRET_PARAMETER = re.compile(r"(?<=[?&])(sshkey|aws_access_key_\w+|\w*token)=[^&]*&?", re.IGNORECASE)


def looks_secret(name: str, value: Any) -> bool:
    value = plain(value)
    if isinstance(value, dict):
        return any(looks_secret(key, item) for key, item in value.items())
    if isinstance(value, list):
        return any(looks_secret(name, item) for item in value)
    if value is None or NO_SECRET.fullmatch(str(value)):
        return False
    return bool(
        SECRET_NAME.search(name.lower()) or SECRET_NAME.search(to_snake(name)) or PASSWORD_IN_URL.search(str(value))
    )


def holds_secret(name: str, text: str) -> bool:
    """Also within the text of an HCL or JSON object."""
    return looks_secret(name, text) or any(looks_secret(*pair) for pair in INNER_PAIR.findall(text))


def reference(draft: Draft, origin: Field, key: str, value: Any, what: str = "its value") -> dict[str, Any]:
    """An EnvVarSource that stands in for a secret."""
    while draft.secrets.setdefault(key, value) != value:
        key += "_"
    name = f"{draft.name}-import"
    origin.note(
        "todo", f"is not printed. Put {what} in the Secret {name}, as the key {key}, to which the result refers"
    )
    return {"secretKeyRef": {"name": name, "key": key}}


def guarded(draft: Draft, item: Field, name_key: str) -> Any:
    """A copy of an environment variable or a variable, with a reference in place of a secret."""
    entry = item.take()
    if isinstance(entry, dict) and entry.get("value"):
        name, value = str(plain(entry.get(name_key))), entry["value"]
        if plain(entry.get("sensitive")) or looks_secret(name, value):
            entry["valueFrom"] = reference(draft, item["value"], name, entry.pop("value"))
    return entry


def without_credentials(origin: Field, *, may_name_user: bool = True) -> str:
    given = origin.text()
    keeps_user = may_name_user and not holds_credentials(given)
    address = SECRET_PARAMETER.sub("", given if keeps_user else USER_INFO.sub("", given))
    if address == given:
        return given
    origin.note("todo", "holds credentials, which are not printed. Store them in a credential of the tenant")
    return address.rstrip("?&")
