"""A run's runners."""

import uuid

from django.db import models
from django.db.models import Q

from terrace.core.db.precompiled import precompiled
from terrace.core.errors import NotFound
from terrace.executors.base import Launch
from terrace.runs.models.run import SEALED_IN_RUN, Run, locked_workspace_of


class Phase(models.TextChoices):
    PLAN = "plan"
    APPLY = "apply"


class Stage(models.TextChoices):
    """What the server waits for a runner to do. Each has a time limit."""

    STARTING = "starting"
    PLANNING = "planning"
    HOLDING = "holding"
    TAKING_OVER = "taking_over"
    APPLYING = "applying"
    # It may hold state, and its directive tells it to stop.
    STOPPING = "stopping"
    # The same, but it has not been heard, so it may not know.
    UNREACHED = "unreached"
    # Its directive tells it to kill the engine.
    KILLING = "killing"
    EXITING = "exiting"


WINDING_DOWN = (Stage.STOPPING, Stage.UNREACHED, Stage.KILLING)


class Runner(models.Model):
    """One pod or process. The first plans and may go on to apply; a second applies from the bundle."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.CASCADE, related_name="runners")
    phase = models.CharField(max_length=8, choices=Phase)
    # The claim's nonce lets the same runner repeat a claim whose answer was lost.
    nonce_hash = models.CharField(max_length=64, blank=True)
    token_hash = models.CharField(max_length=64, blank=True, db_index=True)
    log_size = models.BigIntegerField(default=0)
    asked_to_leave = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    claimed_at = models.DateTimeField(null=True)
    heard_at = models.DateTimeField(null=True)
    # Why it could not start, when that was last known.
    start_problem = models.TextField(blank=True, default="")
    # The time limit that is running, which runs/jobs/countdown.py counts down.
    stage = models.CharField(max_length=16, choices=Stage, blank=True, default="", db_default="")
    seconds_left = models.FloatField(default=0, db_default=0)
    counted_at = models.DateTimeField(null=True)
    # It lived to report its end, so none of its progress is missing.
    has_finished = models.BooleanField(default=False, db_default=False)
    # Its engine ended by itself, and the state that it left arrived.
    saved_everything = models.BooleanField(default=False, db_default=False)
    # From here on it has no say in the run, though its process may still be alive.
    ended_at = models.DateTimeField(null=True)
    # Its process is known to be over.
    gone = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "phase"], name="one_runner_per_phase"),
            models.UniqueConstraint(fields=["run"], condition=Q(ended_at=None), name="one_live_runner_per_run"),
        ]
        indexes = [models.Index(fields=["created_at"], condition=Q(gone=False), name="runners_to_watch")]

    @property
    def launch(self) -> Launch:
        run, workspace = self.run, self.run.workspace
        ids = (self.id, self.run_id, workspace.id, workspace.tenant_id)
        return Launch(*ids, workspace.namespace, run.references, run.pod, run.is_path_check, run.plan_only)

    @classmethod
    def lock(cls, run_id: uuid.UUID, pk: uuid.UUID) -> "Runner":
        """Take the workspace's lock, then read the runner and its run afresh."""
        if (workspace := locked_workspace_of.first(run_id)) and (runner := _with_run.first(run_id, pk)):
            runner.run.workspace = workspace
            return runner
        raise NotFound(f"There is no run {run_id}.")


@precompiled
def _with_run(run_id: uuid.UUID, pk: uuid.UUID) -> models.QuerySet[Runner]:
    return Runner.objects.select_related("run").defer(*SEALED_IN_RUN).filter(pk=pk, run=run_id)


@precompiled
def runner_with_workspace(pk: uuid.UUID | str) -> models.QuerySet[Runner]:
    """Without the lock."""
    return Runner.objects.select_related("run__workspace__tenant").defer(*SEALED_IN_RUN).filter(pk=pk)
