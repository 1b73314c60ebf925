from terrace.core.queue import Task
from terrace.core.worker_task import worker_task
from terrace.fleet.bulk import work

advance_bulk_action = worker_task(Task.ADVANCE_BULK_ACTION)(work.advance)
resync_bulk_actions = worker_task(Task.RESYNC_BULK_ACTIONS)(work.resync)
