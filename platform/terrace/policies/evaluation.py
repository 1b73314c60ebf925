"""Judges one plan by one set. Whatever goes wrong is a result, and never a pass."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from terrace.core.schema import storable
from terrace.policies.opa import PolicyError, error_in_words, opa_for
from terrace.policies.queries import Query, reference_to
from terrace.policies.results import Outcome, Result
from terrace.policies.specs import PolicySetSpec

MOST_MESSAGES, LONGEST_MESSAGE = 1000, 2000
WORST_FIRST: tuple[Outcome, ...] = ("error", "deny", "warn")
WHOLE_SET = ""


@dataclass(frozen=True)
class Subject:
    """What policies are told."""

    plan: bytes
    # `data.terrace`
    context: dict[str, Any]
    # `input.run`, for a set with `input: hcp`
    hcp_run: dict[str, Any]


def evaluate(spec: PolicySetSpec, queries: list[Query], subject: Subject) -> list[Result]:
    document = [subject.plan]
    if spec.input == "hcp":
        document = [b'{"plan":', subject.plan, b',"run":', json.dumps(subject.hcp_run).encode(), b"}"]
    try:
        with opa_for(spec) as opa:
            answer = opa.evaluate(f"[{', '.join(map(_question, queries))}]", document, subject.context)
    except PolicyError as error:
        return [failure(spec, *error.messages)]
    found = defaultdict[tuple[str, Outcome], list[str]](list)
    for query, (values, is_excepted) in zip(queries, answer["result"][0]["expressions"][0]["value"], strict=True):
        for outcome, message in () if is_excepted else _messages(query, values, needs_value=spec.input == "hcp"):
            found[query.policy, outcome].append(message)
    for error_found in [] if spec.ignore_builtin_errors else answer.get("errors", []):
        found[_policy_at(error_found, queries), "error"].append(error_in_words(error_found))
    advisory = {query.policy for query in queries if query.is_advisory} - {
        q.policy for q in queries if not q.is_advisory
    }
    results = []
    for policy in dict.fromkeys([*(query.policy for query in queries), *(policy for policy, _ in found)]):
        outcomes: list[Outcome] = [outcome for outcome in WORST_FIRST if found.get((policy, outcome))]
        for outcome in outcomes or ["pass"]:
            enforcement = "advisory" if outcome == "warn" or policy in advisory else spec.enforcement
            messages = _bounded(found.get((policy, outcome), []))
            results.append(Result(policy=policy, enforcement=enforcement, result=outcome, messages=messages))
    return results


def failure(spec: PolicySetSpec, *messages: str) -> Result:
    return Result(policy=WHOLE_SET, enforcement=spec.enforcement, result="error", messages=_bounded(list(messages)))


def _question(query: Query) -> str:
    """Comprehensions, since one undefined rule would make the whole answer undefined."""
    exceptions = f"{reference_to([*query.path[:-1], 'exception'])}[_][_] == {json.dumps(query.exception)}"
    return f"[[x | x := {reference_to(query.path)}], {'[]' if query.exception is None else f'[true | {exceptions}]'}]"


def _messages(query: Query, values: list[Any], *, needs_value: bool) -> Iterator[tuple[Outcome, str]]:
    """`values` is empty if the rule is undefined."""
    name = ".".join(["data", *query.path])
    outcome: Outcome = "warn" if query.is_warning else "deny"
    fault: Outcome = "warn" if query.is_warning else "error"
    if needs_value and not values:
        yield fault, f"The query {name} is undefined for this plan. It must give a list, which is empty for a pass."
    for value in values:
        if not isinstance(value, list):
            if needs_value or value not in (False, {}):
                yield fault, f"{name} must be a set of messages, but is {json.dumps(value)}."
            continue
        for item in value:
            message = item.get("msg") if isinstance(item, dict) else item
            if isinstance(message, str):
                yield outcome, message
            elif needs_value:
                yield outcome, json.dumps(item, ensure_ascii=False)
            else:
                yield fault, f"{name} must hold strings, or objects with a msg, but holds {json.dumps(item)}."


def _policy_at(error: dict[str, Any], queries: list[Query]) -> str:
    """An error in a file that several policies share is the whole set's."""
    policies = {query.policy for query in queries if (error.get("location") or {}).get("file") in query.files}
    return policies.pop() if len(policies) == 1 else WHOLE_SET


def _bounded(messages: list[str]) -> list[str]:
    messages = list(dict.fromkeys(messages))
    kept = [storable(text if len(text) <= LONGEST_MESSAGE else f"{text[:LONGEST_MESSAGE]}…") for text in messages]
    more = len(kept) - MOST_MESSAGES
    return [*kept[:MOST_MESSAGES], *([f"And {more:,} more."] if more > 0 else [])]
