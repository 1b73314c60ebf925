"""Gives a plan the key that it shares with other workspaces' plans that make the same changes."""

from django.db.models import Case, F, Q, Value, When
from django.utils.crypto import salted_hmac

from terrace.core.schema import fingerprint
from terrace.runs.artifacts.comparison import changes_in_common, digest_in_common
from terrace.runs.models import Run
from terrace_protocol.calls import MOST_GROUPED_CHANGES

LARGEST_GROUPED_BYTES = 2 * 1024 * 1024
SKETCHED_ADDRESSES = 16
# Until the worker has masked a new secret in a workspace's history, its plans may show what they are about to hide.
_IS_MASKED = Q(workspace__exposed_secrets__isnull=True, workspace__set_edits={})
CHANGES_KEY = Case(When(_IS_MASKED, F("changes_key")), default=Value(""))


def note_changes_key(run: Run, reported_digest: str) -> None:
    """The caller saves the run.

    The runner's digest covers what the plan hides. What it shows is hashed here, so that no runner can slip another
    diff into a group, and so that a plan that hides a value never joins one that shows it.
    """
    if not reported_digest or not run.changes or run.changes.size > LARGEST_GROUPED_BYTES:
        return
    changes = changes_in_common(run)
    # Without a row, or with one that Terrace cannot read, the rows do not say what the apply does.
    if not 0 < len(changes) <= MOST_GROUPED_CHANGES or any(change.action == "unknown" for change in changes):
        return
    run.changes_key = _keyed(run, reported_digest, sorted(map(digest_in_common, changes)))
    run.changes_sketch = " ".join(sorted({_keyed(run, change.address)[:8] for change in changes})[:SKETCHED_ADDRESSES])


def _keyed(run: Run, *parts: object) -> str:
    """Nobody can work it out from a guess, or have it worked out by planning a guess in another tenant."""
    content = fingerprint(run.workspace.tenant_id, *parts)
    return salted_hmac("terrace.runs.changes_key", content, algorithm="sha256").hexdigest()
