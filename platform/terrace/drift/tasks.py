from terrace.core.queue import Task
from terrace.core.worker_task import worker_task
from terrace.drift import schedules

resync_drift = worker_task(Task.RESYNC_DRIFT)(schedules.resync)
