"""Sent inside the transaction with the locked `workspace` and the `acting_user`. A receiver may raise a Refusal."""

from django.dispatch import Signal

inputs_changed = Signal()
workspace_deleting = Signal()
