"""What is skipped for speed must still happen whenever it would make a difference."""

import uuid

import pytest

from terrace.cluster import checked
from terrace.core import nudges
from terrace.core.nudges import Task
from terrace.runs import scheduling
from terrace.runs.tasks import dispatch_runs


@pytest.fixture
def sent(monkeypatch):
    messages = []
    monkeypatch.setattr(nudges.app, "send_task", lambda name, args, **options: messages.append(args))
    return messages


def test_nudges_merge_only_until_their_task_begins(db, sent):
    one, other = str(uuid.uuid4()), str(uuid.uuid4())
    for tenant in (one, one, other, one):
        nudges.send(Task.DISPATCH_RUNS, tenant)
    assert sent == [[one], [other]]
    dispatch_runs(one)
    for tenant in (one, other):
        nudges.send(Task.DISPATCH_RUNS, tenant)
    assert sent == [[one], [other], [one]]


def test_a_delayed_nudge_holds_back_no_prompt_one_and_nothing_holds_back_a_sweep(sent):
    row = str(uuid.uuid4())
    for options in ({"delay": 1}, {"delay": 1}, {}, {}, {"expires": 5}, {"expires": 5}):
        nudges.send(Task.RECONCILE_WORKSPACE, row, **options)
    assert len(sent) == 4


def test_a_lost_nudge_holds_back_others_only_for_a_moment(sent):
    row = str(uuid.uuid4())
    nudges.send(Task.DISPATCH_RUNS, row)
    (mark,) = nudges.redis_client().keys(f"*{row}*")
    assert 0 < nudges.redis_client().ttl(mark) <= nudges.MERGE_SECONDS


def test_a_check_of_a_namespace_counts_for_one_tenant_until_its_next_sweep(settings):
    one, other = uuid.uuid4(), uuid.uuid4()
    checked.note_checked(one, "shop")
    assert [checked.is_checked(str(one), "shop"), checked.is_checked(other, "shop")] == [True, False]
    checked.check_again(str(one))
    assert not checked.is_checked(one, "shop")
    settings.SWEEP_SECONDS = 0
    checked.note_checked(one, "shop")
    assert not checked.is_checked(one, "shop")
