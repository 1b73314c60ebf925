"""Sent inside the transaction, with the `run`, under its lock. A receiver never refuses, or changes a run."""

from django.dispatch import Signal

# When a run that people can see is queued, and after each change of its status.
run_moved = Signal()
# A run that goes on waiting for people may now need an override in place of an approval, or the reverse.
wait_changed = Signal()
# For every kind of run.
run_ended = Signal()
# A runner has tried to fetch the source. `run.commit` is empty if it could not.
source_fetched = Signal()
# Secrets were masked in the runs of a `workspace`, which it has in place of a run.
history_masked = Signal()
# A drift check has planned. Also with its `finding`, which is None if the state changed meanwhile.
drift_checked = Signal()
# A drift check has found drift that people have not been told of.
drift_found = Signal()
# A run has ended with this `state` in the workspace's own backend. It has no attributes.
backend_read = Signal()
# The plan of a run that may apply has secrets in `for_each` keys. Also with the `digests` of those keys.
keys_masked = Signal()
# A `workspace`, which it has in place of a run, has these `secrets`. Some may be new.
secrets_noted = Signal()
