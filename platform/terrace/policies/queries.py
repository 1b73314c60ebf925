"""Compiles a set, and finds what to ask of it."""

import json
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from terrace.core.errors import Conflict, Invalid
from terrace.core.schema import Reply
from terrace.policies.opa import Opa, PolicyError, Unavailable, loaded_files, opa_for
from terrace.policies.specs import HCP_FILE, PolicySetSpec
from terrace_hcl.outline import attributes_in, blocks_in
from terrace_hcl.text import Unreadable, line_counter

# Conftest's rules. An exception names one by what follows the first underscore.
RULE = re.compile(r"\b(?P<kind>deny|violation|warn)(?:_(?P<suffix>[a-zA-Z0-9]+(?:_[a-zA-Z0-9]+)*))?\b")
STEP = re.compile(r'\.([A-Za-z_]\w*)|\["([^"\\]*)"\]', re.ASCII)
REFERENCE = re.compile(rf"data(?:{STEP.pattern})+", re.ASCII)
NO_CODE = re.compile(r'#.*|"(?:[^"\\\n]|\\.)*+"|`[^`]*+`')
PACKAGE = re.compile(r"^[ \t]*package\s+(\w+)", re.M)
# Without a name after it, `data` is read whole, or is a variable of Rego v0.
DATA = re.compile(r"(?<![\w.])(?<!with )data\b(?!\[)(?:\.(\w+))?")
# A process compiles one set at a time, so that its memory stays bounded.
_compiling = threading.Lock()
TURN_SECONDS = 20


class Query(Reply):
    policy: str
    # Of the rule, below `data`.
    path: list[str]
    # Those of its package, to which a built-in function's error is traced.
    files: list[str]
    is_warning: bool = False
    is_advisory: bool = False
    # What the package's `exception` rule lists to skip it. None if the package has no such rule.
    exception: str | None = None


@dataclass(frozen=True)
class Rule:
    file: str
    package: tuple[str, ...]
    name: str


def reference_to(path: list[str]) -> str:
    return "data" + "".join(f"[{json.dumps(step)}]" for step in path)


def compile_set(spec: PolicySetSpec) -> list[Query]:
    outcome = _compiled(spec.model_dump_json(include={"files", "input", "rego_version"}, by_alias=True))
    if isinstance(outcome, str):
        raise Invalid({"spec.files": outcome})
    return outcome


@lru_cache(maxsize=16)
def _compiled(given: str) -> list[Query] | str:
    """Or why it cannot be. A set comes again after its preview, and a refused manifest with every resync."""
    spec = PolicySetSpec.model_validate_json(given)
    if not _compiling.acquire(timeout=TURN_SECONDS):
        raise Conflict("The server is busy compiling other policy sets. Try again.")
    try:
        with opa_for(spec) as opa:
            _check_data(spec, opa)
            queries = list(_hcp_queries(spec, opa) if spec.input == "hcp" else _conftest_queries(spec, opa))
    except Unavailable as error:
        raise Conflict(str(error)) from None
    except PolicyError as error:
        return f"{error}{_version_hint(spec, str(error))}"
    except Unreadable as error:
        return f"{HCP_FILE}, {error}"
    finally:
        _compiling.release()
    lack = f"{HCP_FILE} has no policy block" if spec.input == "hcp" else "no rule is named deny, violation or warn"
    return queries or f"{lack}, so the set would pass every plan"


def _check_data(spec: PolicySetSpec, opa: Opa) -> None:
    """Also compiles the set. A rule that reads missing data is skipped, and so would pass every plan."""
    packages, places = set[str](), dict[str, str]()
    for file in (file for file in loaded_files(spec) if file.endswith(".rego")):
        code = NO_CODE.sub(lambda found: "\n" * found[0].count("\n"), spec.files[file])
        packages.update(PACKAGE.findall(code))
        uses, line_at = list(DATA.finditer(code)), line_counter(code)
        for use in uses if all(use[1] for use in uses) else ():
            places.setdefault(use[1], f"{file}, line {line_at(use.start())}")
    names = sorted(places.keys() - packages)
    query = f"[name | name := {json.dumps(names)}[_]; _ = data[name]]" if names else "[]"
    answer = opa.evaluate(query, [b"{}"], {"tenant": "", "workspace": {}, "run": {}})
    if missing := [name for name in names if name not in answer["result"][0]["expressions"][0]["value"]]:
        raise PolicyError(
            f"{places[missing[0]]}: no file gives data.{missing[0]}. Set that key in a data file at the top of the set"
        )


def _version_hint(spec: PolicySetSpec, error: str) -> str:
    is_older = spec.rego_version == "v1" and "keyword is required" in error
    return ". For policies from before OPA 1.0, set regoVersion to v0" if is_older else ""


def _rules(spec: PolicySetSpec, opa: Opa, mention: re.Pattern[str]) -> Iterator[Rule]:
    """Each file costs a start of `opa`, so only those with a match are read."""
    for file in loaded_files(spec):
        if file.endswith(".rego") and mention.search(spec.files[file]):
            module = opa.parse(file)
            package = tuple(step["value"] for step in module["package"]["path"][1:])
            heads = (rule["head"] for rule in module.get("rules") or [])
            yield from (Rule(file, package, head["ref"][0]["value"]) for head in heads if not head.get("args"))


def _conftest_queries(spec: PolicySetSpec, opa: Opa) -> Iterator[Query]:
    packages: dict[tuple[str, ...], list[Rule]] = {}
    for rule in _rules(spec, opa, re.compile(f"{RULE.pattern}|exception")):
        packages.setdefault(rule.package, []).append(rule)
    for package, rules in sorted(packages.items()):
        names = {rule.name for rule in rules}
        for match in filter(None, map(RULE.fullmatch, sorted(names))):
            yield Query(
                policy=".".join(package),
                path=[*package, match[0]],
                files=sorted({rule.file for rule in rules}),
                is_warning=match["kind"] == "warn",
                exception=match["suffix"] or "" if "exception" in names else None,
            )


def _hcp_queries(spec: PolicySetSpec, opa: Opa) -> Iterator[Query]:
    rules = list(_rules(spec, opa, re.compile("")))
    for block in blocks_in(spec.files[HCP_FILE].replace("\r\n", "\n"), "policy"):
        arguments = {attribute.name: attribute.string for attribute in attributes_in(block.body)}
        query, level = arguments.get("query") or "", arguments.get("enforcement_level", "mandatory")
        if len(block.labels) != 1 or not REFERENCE.fullmatch(query):
            raise Unreadable(block.line, 'a policy needs a name and a query, such as "data.terraform.tags.deny"')
        if level not in ("advisory", "mandatory"):
            raise Unreadable(block.line, 'enforcement_level must be "advisory" or "mandatory"')
        path = [plain or quoted for plain, quoted in STEP.findall(query)]
        files = {rule.file for rule in rules if [*rule.package, rule.name] == path[: len(rule.package) + 1]}
        if not files:
            raise Unreadable(block.line, f"the query {query} matches no rule")
        yield Query(policy=block.labels[0], path=path, files=sorted(files), is_advisory=level == "advisory")
