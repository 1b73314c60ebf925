"""Keeps a restored backup from acting on a world that has moved on since."""

import logging

from django.db import connection, transaction

from terrace.audit.models import record
from terrace.executors.base import executor
from terrace.runs.lifecycle import move
from terrace.runs.models import Run, Status, Whereabouts
from terrace.workspaces.models import Workspace

logger = logging.getLogger(__name__)

DOUBT = "Terrace was restored from a backup, so the state may lack what was applied after it."
# A dump carries none of these over; a replica that takes over has all three.
DATABASE_IDENTITY = """
SELECT concat_ws('/', %s::regclass::oid, (SELECT oid FROM pg_database WHERE datname = current_database()),
                 (SELECT system_identifier FROM pg_control_system()))
"""


def notice_restore() -> None:
    """Call before starting any runner."""
    place = f"{executor().place()} {_database_identity()}"
    known, _ = Whereabouts.objects.get_or_create(pk=1, defaults={"place": place})
    if known.place == place:
        return
    with transaction.atomic():
        if Whereabouts.objects.filter(pk=1, place=known.place).update(place=place):
            hold_everything()


@transaction.atomic
def hold_everything() -> int:
    """Returns how many runs it canceled. One that had begun to apply ends when its runner is found to be gone."""
    Workspace.objects.update(state_doubt=DOUBT)
    runs = list(Run.objects.unfinished().filter(applier_id=None).values_list("pk", flat=True))
    for pk in runs:
        move(Run.objects.lock(pk), Status.CANCELED, "Canceled after a restore: it may have run since the backup.")
    record(None, "platform.restore", "database", canceledRuns=len(runs))
    logger.warning("This is a restored database. %s run(s) were canceled, and each next plan waits.", len(runs))
    return len(runs)


def _database_identity() -> str:
    if connection.vendor != "postgresql":
        return connection.vendor
    with connection.cursor() as cursor:
        cursor.execute(DATABASE_IDENTITY, [Whereabouts._meta.db_table])
        return str(cursor.fetchone()[0])
