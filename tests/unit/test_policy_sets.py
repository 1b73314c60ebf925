"""Compiling a set and judging a plan by it, with the real opa."""

import json

import pytest

from terrace.core.errors import Invalid
from terrace.policies.evaluation import Subject, evaluate
from terrace.policies.queries import compile_set
from terrace.policies.specs import PolicySetSpec
from tests.support.policies import CALLING_OUT, HUNGRY, LOOPING, NO_DELETIONS, rego

PLAN = {"resource_changes": [{"address": "a.b", "change": {"actions": ["delete"], "after": None}}]}
RULE = rego("deny contains 1 if false")


def judge(files, plan=PLAN, **fields):
    spec = PolicySetSpec.parse({"files": files, **fields})
    found = evaluate(spec, compile_set(spec), Subject(json.dumps(plan).encode(), {}, {}))
    return [(result.policy, result.result, *result.messages) for result in found]


def hcl(query="data.main.deny", more=""):
    return {"policies.hcl": f'# Note\npolicy "p" {{\n  query = "{query}"\n  {more}\n}}\n'}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"files": {"a/b.rego": "package main\n\ndeny contains x if {"}}, "a/b.rego, line 3: "),
        ({"files": rego("", "deny contains x if y")}, "main.rego, line 3: var"),
        ({"files": rego('deny[x] { x := "a" }')}, "set regoVersion to v0"),
        ({"files": CALLING_OUT}, "main.rego, line 2: a policy may not call http.send"),
        (
            {"files": CALLING_OUT | {"main.rego": 'package a\nx := net.lookup_ip_addr("localhost")'}},
            "may not call net.",
        ),
        ({"files": rego("deny contains opa.runtime().env.HOME")}, "may not call opa.runtime"),
        ({"files": rego('deny contains json.verify_schema({"$ref": "file:///none"})[1]')}, "may not call json.verify"),
        ({"files": rego("# deny", 'denny contains "x"', "deny_it(x) := x")}, "would pass every plan"),
        ({"files": RULE | {"d.json": "{"}}, "d.json"),
        ({"files": RULE | {"d.yaml": "terrace: {tenant: other}"}}, "no data file may set it"),
        ({"files": RULE | {"a.json": '{"v": 1}', "b.json": '{"v": 2}'}}, "b.json: it sets a key that another"),
        ({"files": RULE | {"a.yaml": "# Nothing"}}, "a.yaml: it must hold keys"),
        ({"files": rego("deny := data.said") | {"data/d.yaml": "said: [a]"}}, "line 2: no file gives data.said"),
        ({"files": RULE | {"../x.rego": ""}}, "relative path"),
        ({"files": RULE | {"README.md": ""}}, "must end in"),
        (
            {"files": RULE | hcl("data.mian.deny"), "input": "hcp"},
            "policies.hcl, line 2: the query data.mian.deny matches",
        ),
        ({"files": RULE | hcl("data.main"), "input": "hcp"}, "matches no rule"),
        ({"files": RULE | hcl("1 == 1"), "input": "hcp"}, "needs a name and a query"),
        ({"files": RULE | hcl(more='enforcement_level = "soft"'), "input": "hcp"}, "enforcement_level must be"),
        ({"files": RULE | {"policies.hcl": 'policy "p" {'}, "input": "hcp"}, "policies.hcl, line 1"),
        ({"files": RULE, "input": "hcp"}, "needs a policies.hcl"),
    ],
)
def test_a_set_that_cannot_judge_is_refused_with_its_place(spec, words):
    with pytest.raises(Invalid) as refusal:
        compile_set(PolicySetSpec.parse(spec))
    assert words in refusal.value.detail
    assert "/tmp" not in refusal.value.detail


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (LOOPING, "took longer than the limit of 2 s"),
        (HUNGRY, "needed more memory"),
        (rego("x := 1", "x := 2 if input", 'deny contains "a" if x'), "main.rego, line"),
        (rego('deny contains "a" if startswith(input.resource_changes[0].change.after, "a")'), "line 2: startswith"),
        (rego("deny if input.resource_changes"), "must be a set of messages"),
        (rego('deny contains {"reason": "no msg"}'), "must hold strings"),
    ],
    ids=["loop", "memory", "conflict", "built-in", "boolean", "shape"],
)
def test_what_goes_wrong_is_an_error_and_never_a_pass(settings, files, words):
    settings.MAX_POLICY_SECONDS, settings.MAX_POLICY_MEMORY_BYTES = (2 if files is LOOPING else 30), 256 * 1024 * 1024
    ((_, result, message),) = judge(files)
    assert result == "error"
    assert words in message


def test_what_only_looks_like_missing_data_is_not_refused():
    files = rego("import data.lib", 'deny[x] { x := concat("", ["data.a", `data.b`, lib.f({"c": "!"})]) } # data.d')
    files |= rego("f(x) = y { data := x; y := data.c }", package="lib") | rego(
        "x { not data.off; input.data.e }", package="flags"
    )
    assert judge(files | {"d.yaml": "'off': false"}, regoVersion="v0") == [("main", "deny", "data.adata.b!")]


def test_a_library_may_count_on_a_built_ins_error():
    files = rego('deny contains "a" if startswith(input.resource_changes[0].change.after, "a")')
    assert judge(files, ignoreBuiltinErrors=True) == [("main", "pass")]


def test_an_hcp_query_that_is_undefined_is_an_error():
    files = rego('deny := ["no"] if input.run.is_destroy') | hcl()
    assert [result[:2] for result in judge(files, input="hcp")] == [("p", "error")]


def test_each_hcp_policy_has_its_result():
    files = rego("rule := [data.lists.word]", "other := []") | {"lists/data.json": '{"word": "no"}'}
    files["policies.hcl"] = 'policy "a" { query = "data.main.rule" }\r\npolicy "b" { query = "data.main.other" }\r\n'
    assert judge(files, input="hcp") == [("a", "deny", "no"), ("b", "pass")]


def test_files_as_windows_saves_them_and_tests_beside_them_change_nothing():
    files = NO_DELETIONS | {
        "d.json": "{}",
        "my data.yaml": "a: 1\n",
        "main_test.rego": 'package main\nx := parse_config("")',
    }
    saved = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()}
    assert judge(saved) == [("main", "deny", "a.b may not be deleted")]


def test_messages_are_bounded():
    ((_, result, *messages),) = judge(rego('deny contains sprintf("%d", [n]) if some n in numbers.range(1, 1500)'))
    assert (result, len(messages), messages[-1]) == ("deny", 1001, "And 500 more.")
