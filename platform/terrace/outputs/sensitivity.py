"""An output that holds a secret is sensitive, whatever the state says."""

from typing import Any

from terrace.core import exact_json
from terrace.workspaces.inputs import secrets_of_set_edits
from terrace.workspaces.models import Workspace
from terrace_hcl.text import load_exact
from terrace_masking.redactor import Redactor

Outputs = dict[str, dict[str, Any]]


def marked(output: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    # The state may be older than the mark, or the engine may have refused it.
    holds_secret = redactor.knows_any and redactor.hides(load_exact(exact_json.dumps(output["value"])))
    return {
        "value": output["value"],
        "type": output.get("type"),
        "sensitive": bool(output.get("sensitive") or holds_secret),
    }


def marked_for_set_edits(workspace: Workspace, outputs: Outputs) -> Outputs:
    """For a reader who comes before the worker has brought the workspace the edit of a set."""
    if not (secrets := secrets_of_set_edits(workspace)):
        return outputs
    redactor = Redactor(secrets)
    return {name: marked(output, redactor) for name, output in outputs.items()}
