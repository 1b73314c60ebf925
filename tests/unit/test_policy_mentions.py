"""Which rows of a plan a policy's message names."""

from types import SimpleNamespace

import pytest

from terrace.runs.public import Row
from terrace.ui.policies import verdicts
from terrace.ui.policies.mentions import addresses_in


@pytest.mark.parametrize(
    "address",
    ["a.b", "a.b2", "a.b-c", "aa.b", "a.b[0]", 'a.b["x"]', 'a.b["a.b \\" ]"]', "data.a.b", 'module.m["a.b"].a.b'],
)
@pytest.mark.parametrize("message", ["{}", "Not {}.", "'{}': no", "({}), so", "`{}`", "{}.tags is empty", '["{}"]'])
def test_a_message_names_exactly_its_address(address, message):
    assert addresses_in(message.format(address)) == {address}


@pytest.mark.parametrize("message", ["module.m.a.b", "module.a.b", "a.b[*]", "module.m[*].a.b", 'a.b["cut…', "x.a.b"])
def test_a_longer_name_is_not_the_address(message):
    assert "a.b" not in addresses_in(message)


def test_addresses_in_a_printed_list():
    assert addresses_in(r'["a.b[\"x\"]", "c.d"] lack tags') == {'a.b["x"]', "c.d"}


def test_each_message_is_read_once_for_all_rows(monkeypatch):
    read = []
    monkeypatch.setattr(verdicts, "addresses_in", lambda message: read.append(message) or addresses_in(message))
    addresses = [f"a.b[{n}]" for n in range(50_000)] + ["a.b[0] (deposed object 1f)"]
    rows = [Row(n, address, "delete", None, None, None, [], 0) for n, address in enumerate(addresses)]
    result = SimpleNamespace(result="deny", messages=[f"Not a.b[{n * 50}]" for n in range(1000)])

    marks = verdicts.marks_of(rows, [result])

    assert [n for n, found in enumerate(marks) if found] == list(range(0, 50_001, 50))
    assert read == result.messages
