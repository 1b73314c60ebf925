"""The readers of .env, tfvars and .tf.json files."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terrace.variables.env_files import read_env
from terrace_hcl.declarations import read_declarations
from terrace_hcl.text import Unreadable
from terrace_hcl.tfvars import read_tfvars

PIECES = [*"[]{}(),.:?=!-*~#\"'\\\n 1a", "${", "%{", "/*", "*/", "<<E\n", "\nE\n", "for a in ", "if ", "endif", "=>"]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r"'\\server\share\dir'", r"\\server\share\dir"),
        (r"'^\d+\\.\d+$'", r"^\d+\\.\d+$"),
        (r"'C:\dir\'", "C:\\dir\\"),
        (r'"pa\$word"', "pa$word"),
        (r'"a\nb \"c\" \\n" # why', 'a\nb "c" \\n'),
        (r"C:\temp\new", r"C:\temp\new"),
        ("'two\n# lines'", "two\n# lines"),
        ("  a#b c  # it's why", "a#b c"),
        ("#fff", "#fff"),
        (" # why", ""),
        ("a=b", "a=b"),
    ],
)
def test_an_env_value_keeps_its_characters(written, value):
    found = [(item.key, item.value) for item in read_env(f"# Note\n\n export A ={written}\nexport='next'")]

    assert found == [("A", value), ("export", "next")]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (r'"C:\temp\new"', "line 2: .* ambiguous .* single quotes"),
        (r'"C:\dir\"', "line 2: .* ambiguous"),
        ('"one\ntwo\\t"', "line 3: .* ambiguous"),
        (r"'it\'s'", "line 2: .* text follows the closing one"),
        ("'open", "line 2: .* a quote is left open"),
        ("two\nlines", "line 3: this is not NAME=value"),
    ],
)
def test_an_unclear_env_value_gives_its_line(written, cause):
    with pytest.raises(Unreadable, match=cause):
        list(read_env(f"A=1\nB={written}\nC='x'\n"))


@pytest.mark.parametrize(
    "expression",
    [
        "[1.5, -2e-3, 1.e2, !true, null,\n # why\n]",
        '{\n a = 1\n -1 = 2, "b": (1 +\n 2)\n\n format = <<E\n ${1} \\d\n E\n if = [\n]\n}',
        '{\n for k, v in {a = 1} :\n k => upper(v)... if v != ""\n}',
        "true ? [{a = [1]}][*].a.0 : [{a = 1}].*.a",
        '"%{ for n in [1] ~}${~ n}%{ if n > 0 }#%{ else }/*%{ endif }%{ endfor } $${x} \\u00e9"',
        "false && provider::a::b(1, [2]...)",
    ],
)
def test_a_well_formed_expression_is_kept_as_written(expression):
    (found,) = read_tfvars(f"a = {expression}\n".encode(), is_json=False)

    assert found.value == expression


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("[\n 10.0.0.0/24\n]", "line 2: .* an address or a version needs double quotes"),
        ("1.2.3", "line 1: .* an address or a version needs double quotes"),
        ("[\n? ? ?]", "line 2: .* a value is missing"),
        ("'text'", "line 1: .* text needs double quotes"),
        ('"text",', "line 1: .* stray comma"),
        ("{a = 1 b = 2}", "line 1: .* comma"),
        ("{a =\n 1}", "line 1: .* a value is missing"),
        ("<<EOT \ntext\nEOT", "line 1: .* no space after it"),
        ("[1)", "line 1: .* bracket"),
        ('[\n"C:\\dir"]', "line 2: .* a backslash must be doubled"),
        ('"\\UFFFFFFFF"', "line 1: .* no character"),
        ('"%{ if true }"', "line 1: .* endif or endfor is missing"),
        ('"%{ endif }"', "line 1: .* no directive"),
        ("{\n(a) = 1}", "line 2: .* must be a constant"),
        ('"${upper("a")}"', "line 1: .* must be a constant"),
        ("1 /* open", "line 1: .* lacks its other end"),
        pytest.param("[" * 5000 + "]" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_malformed_expression_gives_its_line_and_cause(expression, cause):
    with pytest.raises(Unreadable, match=cause):
        read_tfvars(f"a = {expression}\n".encode(), is_json=False)


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_read_or_refused(text):
    with suppress(Unreadable):
        read_tfvars(f"a = [{text}]".encode(), is_json=False)
    with suppress(Unreadable):
        list(read_env(f"a={text}"))


def test_a_json_variable_has_the_line_of_its_own_key():
    text = '{"//": 1, "a": {"b": "}"},\n"//": {"c": "b"},\n"b": 2,\n"\\u0063": 3}'

    assert [item.line for item in read_tfvars(text.encode(), is_json=True)] == [1, 3, 4]


def test_a_json_value_cannot_repeat_a_key():
    with pytest.raises(Unreadable, match="line 2: this object has the same key on line 1"):
        read_tfvars(b'{"a": [{"k": 0}, {"k": 1,\n"k": 2}]}', is_json=True)


def test_every_block_under_a_repeated_json_key_is_declared(tmp_path):
    (tmp_path / "main.tf.json").write_text(
        '{"variable": {"a": {"sensitive": true}}, "terraform": {"backend": {"s3": {}}},'
        ' "variable": {"b": {"default": {"k": [1]}}}, "terraform": {"required_version": "1.9"}}'
    )

    found = read_declarations(tmp_path, "tofu")

    assert found.variables["a"].flag("sensitive")
    assert found.variables["b"].text_of("default") == '{"k" = [1]}'
    assert (found.backend, found.required_versions) == ("s3", ["1.9"])
