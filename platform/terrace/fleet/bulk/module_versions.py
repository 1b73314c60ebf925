"""Sets a module's version wherever a spec holds it: in `git`, in `module`, or in a `module` block of inline HCL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import quote, urlsplit

from django.conf import settings

from terrace.core.errors import Conflict, Invalid
from terrace.registry.addresses import GENERIC_HOST
from terrace.workspaces.sources import GIT_REF, SCP_ADDRESS
from terrace_hcl.git_sources import GitModule
from terrace_hcl.outline import Attribute, Block, attributes_in, blocks_in
from terrace_hcl.text import Unreadable
from terrace_hcl.versions import CONSTRAINT

REGISTRY_ADDRESS = re.compile(r"(?:(?P<host>[-\w]+[.:][-\w.:]+)/)?(?P<name>[-\w]+/[-\w]+/\w+)(?://(?P<folder>.*))?")
PUBLIC_HOSTS = ("", "registry.terraform.io", "registry.opentofu.org")
REF_OPTION = re.compile(r"(?<=[?&])ref=[^&]*")
REST_OF_LINE = re.compile(r"[ \t]*(?:(?:#|//)[^\n]*?)?(?=(?P<end>\r?\n))")
# A field, with its value before and after.
Difference = tuple[str, str, str]


@dataclass(frozen=True)
class Address:
    """A module, however its source is spelled."""

    is_git: bool
    host: str
    name: str
    folder: str

    @classmethod
    def of(cls, source: str) -> Self | None:
        """None for a source without versions, such as a path or an archive."""
        if git := GitModule.parse(source):
            bare = git.address.removeprefix("git::")
            folder = (
                bare.split("/", 3)[3:]
                if bare.startswith("github.com/")
                else re.split("(?<![:/])//", bare, maxsplit=1)[1:]
            )
            return cls.of_repository(git.url, "".join(folder))
        if found := REGISTRY_ADDRESS.fullmatch(source):
            host = (found["host"] or "").lower()
            host = GENERIC_HOST if host == urlsplit(settings.PUBLIC_URL).netloc else host
            return cls(
                False, "" if host in PUBLIC_HOSTS else host, found["name"].lower(), _plain(found["folder"] or "")
            )
        return None

    @classmethod
    def of_repository(cls, url: str, folder: str) -> Self | None:
        if scp := SCP_ADDRESS.fullmatch(url):
            url = f"ssh://{scp['host']}/{url.partition(':')[2]}"
        try:
            parts = urlsplit(url)
            port = "" if parts.port in (None, 22, 80, 443) else f":{parts.port}"
        except ValueError:
            return None
        return cls(True, f"{parts.hostname or ''}{port}", _plain(parts.path).removesuffix(".git"), _plain(folder))

    def covers(self, other: "Address | None") -> bool:
        """Without a folder it stands for every module of the repository or package, since they share their versions."""
        return other is not None and self in (other, replace(other, folder=""))


def wanted_address(module: str, version: str) -> Address:
    """A person may also give a repository's plain address, as `git.url` takes it."""
    is_plain = "://" in module.partition("::")[0] or SCP_ADDRESS.fullmatch(module)
    if not (address := Address.of(f"git::{module}" if is_plain else module)):
        raise Invalid({"module": "must be a registry address, such as acme/network/aws, or a git address"})
    if address.is_git and not GIT_REF.fullmatch(version):
        raise Invalid({"version": "is not a valid name for a branch, tag or commit"})
    if not address.is_git and not all(CONSTRAINT.fullmatch(part.partition("+")[0]) for part in version.split(",")):
        raise Invalid({"version": "must be a version or a constraint, such as 2.1.0 or ~> 2.1"})
    return address


def with_version(spec: dict[str, Any], wanted: Address, version: str) -> tuple[dict[str, Any], list[Difference]]:
    """The new spec, and each place that names the module, even if it has that version already."""
    spec, places = dict(spec), list[Difference]()
    if (git := spec.get("git")) and wanted.covers(Address.of_repository(git["url"], git.get("path", ""))):
        spec["git"] = git | {"ref": version}
        places.append(("git.ref", git.get("ref", ""), version))
    if (module := spec.get("module")) and wanted.covers(Address.of(module["source"])):
        if wanted.is_git:
            spec["module"] = module | {"source": _with_ref(module["source"], version)}
            places.append(("module.source ref", _ref_of(module["source"]), version))
        else:
            spec["module"] = module | {"version": version}
            places.append(("module.version", module.get("version", ""), version))
    for field in ("inline", "providersConfig"):
        if text := spec.get(field):
            try:
                calls = list(_calls_in(text, wanted, version))
            except Unreadable:
                raise Conflict(f"Terrace cannot read the HCL in {field}, so it leaves it alone.") from None
            for block, body, _ in reversed(calls):
                text = text[: block.at] + body + text[block.at + len(block.body) :]
            spec[field] = text
            places += [(f'module "{"".join(block.labels)}"', before, version) for block, _, before in calls]
    return spec, places


def _calls_in(text: str, wanted: Address, version: str) -> Iterator[tuple[Block, str, str]]:
    """Each block that calls the module, with its new body and its old version."""
    for block in blocks_in(text, "module"):
        arguments = {item.name: item for item in attributes_in(block.body)}
        if not (source := arguments.get("source")):
            continue
        if not wanted.covers(Address.of(source.string or source.expression.strip('"'))):
            continue
        if wanted.is_git:
            before = _ref_of(_literal(block, source))
            # As it is written, so that its escapes stay.
            yield block, _with_string(block, source, _with_ref(source.expression[1:-1], version)), before
        elif pin := arguments.get("version"):
            yield block, _with_string(block, pin, version), _literal(block, pin)
        else:
            yield block, _with_new_pin(block, source, version), ""


def _literal(block: Block, argument: Attribute) -> str:
    if argument.string is None or not argument.expression.startswith('"'):
        name = "".join(block.labels)
        raise Conflict(f'The {argument.name} of module "{name}" is an expression. Change it in the code.')
    return argument.string


def _with_string(block: Block, argument: Attribute, string: str) -> str:
    return f'{block.body[: argument.at]}"{string}"{block.body[argument.at + len(argument.expression) :]}'


def _with_new_pin(block: Block, source: Attribute, version: str) -> str:
    body, pin = block.body, f'version = "{version}"'
    if "\n" not in body:
        # A block on one line can hold only one argument.
        return f"\n  {body.strip()}\n  {pin}\n"
    if not (rest := REST_OF_LINE.match(body, source.at + len(source.expression))):
        raise Conflict(f'Terrace cannot add a version to module "{"".join(block.labels)}". Add it in the code.')
    line = body[: source.at].rpartition("\n")[2]
    indent = line[: len(line) - len(line.lstrip())]
    return f"{body[: rest.end()]}{rest['end']}{indent}{pin}{body[rest.end() :]}"


def _ref_of(source: str) -> str:
    git = GitModule.parse(source)
    return git.options.get("ref", "") if git else ""


def _with_ref(source: str, ref: str) -> str:
    if _ref_of(source) == ref:
        return source
    option = f"ref={quote(ref, safe='/@')}"
    changed, count = REF_OPTION.subn(option, source)
    return changed if count else f"{source}{'&' if '?' in source else '?'}{option}"


def _plain(path: str) -> str:
    return "/".join(part for part in path.split("/") if part not in ("", "."))
