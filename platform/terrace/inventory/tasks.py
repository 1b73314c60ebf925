from terrace.core.queue import Task
from terrace.core.worker_task import worker_task
from terrace.inventory import recording

record_inventory = worker_task(Task.RECORD_INVENTORY)(recording.record)
resync_inventory = worker_task(Task.RESYNC_INVENTORY)(recording.resync)
