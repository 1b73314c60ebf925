"""What the runner tells policies beyond the engine's JSON plan."""

import json

from terrace_runner.fresh.comparison import options_fit
from terrace_runner.plan.removed import removed_in
from terrace_runner.plan.saved_plan import options_of

PLAIN = {"destroy": False, "refreshOnly": False, "targets": [], "excludes": [], "replace": []}


def test_an_encrypted_plan_has_the_options_of_its_environment(tmp_path):
    (plan := tmp_path / "tfplan").write_text("{}")
    given = {"TF_CLI_ARGS": "--destroy -refresh-only=false", "TF_CLI_ARGS_plan": """-target 'a.b["c"]' -replace=d.e"""}
    assert options_of(plan, given) == PLAIN | {"destroy": True, "targets": ['a.b["c"]'], "replace": ["d.e"]}


def test_reported_options_may_hide_only_a_key():
    real = PLAIN | {"destroy": True, "targets": ['a.b["c"]']}
    assert options_fit(real | {"targets": ['a.b["(sensitive value)"]']}, real)
    for lie in ({"destroy": False}, {"targets": []}, {"targets": ["(sensitive value)"]}):
        assert not options_fit(real | lie, real)


def test_removed_blocks_in_json(tmp_path):
    scripted = {"from": "a.b", "provisioner": [{"local-exec": {}}, {"file": {}}]}
    for blocks in (scripted, [{"from": "c.d"}, scripted]):
        (file := tmp_path / "main.tf.json").write_text(json.dumps({"removed": blocks}))
        assert removed_in(file) == [{"address": "a.b", "provisioners": [{"type": "local-exec"}, {"type": "file"}]}]
