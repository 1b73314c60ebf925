"""Does a worker's part for git triggers in the test's own process, and scripts the runners of path checks."""

from unittest import mock

from django.test import Client

from terrace.core.queue import Task, app
from terrace.runs.jobs import claims, reports
from terrace.runs.models import Run, Runner
from terrace.runs.scheduling import dispatcher
from terrace.vcs import tasks


def resync():
    """Returns the tasks that it found due."""
    with mock.patch.object(tasks, "enqueue_on_commit") as enqueue_on_commit:
        tasks.resync_triggers()
    return [call.args for call in enqueue_on_commit.call_args_list]


def settle():
    """With no task enqueued, so that everything must be found by the resync."""
    for _ in range(15):
        if not (due := resync()):
            return
        for task, *row in due:
            app.tasks[Task(task).value].run(*map(str, row))
    raise AssertionError(f"The resync keeps finding {due}")


def deliver(event, expect=200, tenant="acme"):
    headers, body = event
    answer = Client().post(f"/hooks/git/{tenant}/", body, "application/json", headers=headers)
    assert answer.status_code == expect, answer.content
    settle()
    return answer.json()["detail"]


def path_checks():
    return Run.objects.unfinished().filter(kind="path_check")


def claim(run):
    dispatcher.dispatch(run.workspace.tenant_id)
    runner = Runner.objects.get(run=run)
    return runner, claims.claim(runner, "a nonce")


def answer_path_check(workspace, commit, *, touched=True, **more):
    """Returns what the runner was told to do."""
    runner, work = claim(path_checks().get(workspace=workspace))
    fetch(runner, commit, touched=touched, **more)
    Runner.objects.filter(pk=runner.pk).update(gone=True)
    settle()
    return work


def fetch(runner, commit, **more):
    reports.record_source(runner, reports.SourceReport.parse({"commit": commit, **more}))
