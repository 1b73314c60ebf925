"""For generated pairs of values, Terrace's rows must account for every difference in the engine's own JSON plan."""

import json
import random
import re
import subprocess

import pytest

from terrace_cli import programs
from terrace_hcl.text import load_exact
from terrace_masking.redactor import Redactor
from terrace_runner.plan.rows import MaskedPlan
from tests.support.tiers import SEED, further
from tests.system.differential.test_corpus import ENGINES

PAIRS = 250
SCALARS = ["null", "true", "false", "0", "1", "1.5", '""', '"1"', '"true"', '"a"', '"b"', '"null"']
KEYS = ["a", "b", "c", "with space", "0"]
STEP = re.compile(r'\.?([-\w]+)|\[(\d+|"[^"]*")\]')
MISSING = object()


def value(dice, depth=0):
    """As a tree: the text of a scalar, or a function's name with a list or a dictionary of trees."""
    kind = dice.choice(["scalar", "list", "object", "set"] if depth < 3 else ["scalar"])
    if kind == "set":
        return dice.choice(["toset", "tolist"]), dice.choices(['"a"', '"b"', '"c"'], k=dice.randint(0, 3))
    if kind == "list":
        return "", [value(dice, depth + 1) for _ in range(dice.randint(0, 4))]
    if kind == "object":
        return "", {key: value(dice, depth + 1) for key in dice.sample(KEYS, dice.randint(0, 3))}
    return dice.choice(SCALARS)


def edited(dice, tree, depth=0):
    if isinstance(tree, str) or dice.random() < 0.15:
        return value(dice, max(depth, 2))
    function, items = tree
    if function:
        return {"toset": "tolist", "tolist": "toset"}[function], items
    items, what = items.copy(), dice.choice(["add", "remove", "edit", "edit"] if items else ["add"])
    if what == "add" and isinstance(items, list):
        items.insert(dice.randint(0, len(items)), value(dice, 2))
    elif what == "add":
        items[dice.choice(KEYS)] = value(dice, 2)
    else:
        at = dice.choice(list(items) if isinstance(items, dict) else range(len(items)))
        if what == "remove":
            del items[at]
        else:
            items[at] = edited(dice, items[at], depth + 1)
    return "", items


def hcl(tree):
    if isinstance(tree, str):
        return tree
    function, items = tree
    if isinstance(items, dict):
        return "{" + ", ".join(f'"{key}" = {hcl(item)}' for key, item in items.items()) + "}"
    return f"{function}([{', '.join(map(hcl, items))}])"


def patched(before, rows):
    """Plays the rows on the old value. Removals go by old positions, and all else by new ones."""
    here = [row for steps, row in rows if not steps]
    if here:
        return MISSING if here[0].get("note") == "removed" else json.loads(here[0]["after"] or "null")
    if not rows:
        return before

    def below(step, keep=lambda steps, row: True):
        return [(steps[1:], row) for steps, row in rows if steps[0] == step and keep(steps, row)]

    if isinstance(rows[0][0][0], str):
        before = before or {}
        keys = {*before, *(steps[0] for steps, _ in rows)}
        after = {key: patched(before.get(key), below(key)) for key in keys}
        return {key: item for key, item in after.items() if item is not MISSING}
    removed = {steps[0] for steps, row in rows if len(steps) == 1 and row.get("note") == "removed"}
    rest, after = [item for index, item in enumerate(before or []) if index not in removed], []
    while (own := below(len(after), lambda steps, row: len(steps) > 1 or row.get("note") != "removed")) or rest:
        is_new = not rest or any(not steps and row.get("note") == "added" for steps, row in own)
        after.append(patched(None if is_new else rest.pop(0), own))
    return after


@pytest.mark.parametrize(
    ("engine", "seed"),
    [("tofu", 1), further("terraform", 2), *(further(name, seed) for name in ENGINES for seed in (3, 4, 5))],
)
def test_the_rows_turn_the_old_value_into_the_new_one(tmp_path, engine, seed):
    dice, program = random.Random(seed * SEED), programs.obtain(ENGINES[engine])
    olds = [value(dice) for _ in range(PAIRS)]

    def run(trees, *arguments):
        code = (
            f'resource "terraform_data" "r{n}" {{ triggers_replace = {hcl(tree)} }}\n' for n, tree in enumerate(trees)
        )
        (tmp_path / "main.tf").write_text("".join(code))
        return subprocess.check_output([program, *arguments], cwd=tmp_path, env={"CHECKPOINT_DISABLE": "1"})

    run(olds, "apply", "-auto-approve")
    news = [edited(dice, tree) for tree in olds]
    run(news, "plan", "-out=plan")
    printed = run(news, "show", "-json", "plan")

    report = MaskedPlan(load_exact(printed), Redactor(), lambda _: []).report(has_changes=True)
    shown = {row["address"]: row for row in report["resources"]}
    changes = {it["address"]: it["change"] for it in json.loads(printed)["resource_changes"]}
    assert shown.keys() == {address for address, change in changes.items() if change["actions"] != ["no-op"]}
    assert len(shown) > PAIRS / 2
    for address, row in shown.items():
        own = [item for item in row["attributes"] if item["path"] != "id"]
        rows = [([key or json.loads(index) for key, index in STEP.findall(it["path"])][1:], it) for it in own]
        before, after = (changes[address][side]["triggers_replace"] for side in ("before", "after"))
        assert own, address
        assert all(item["forcesReplacement"] for item in own)
        assert json.dumps(patched(before, rows), sort_keys=True) == json.dumps(after, sort_keys=True), (before, own)
