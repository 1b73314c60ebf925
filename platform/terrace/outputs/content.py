"""What goes into an output Secret."""

from typing import Any

from terrace.core import exact_json
from terrace.core.names import SECRET_KEY
from terrace.workspaces.specs import WorkspaceSpec


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else exact_json.dumps(value)


def secret_content(spec: WorkspaceSpec, outputs: dict[str, dict[str, Any]]) -> tuple[dict[str, bytes], list[str]]:
    """The Secret's data, and the names of outputs that were left out because they are no valid key."""
    sources = {mapping.secret_key: mapping.output_name for mapping in spec.outputs}
    unusable = []
    if spec.all_outputs:
        unusable = [name for name in outputs if not SECRET_KEY.holds(name) and name not in sources.values()]
        sources = {name: name for name in outputs if SECRET_KEY.holds(name)} | sources
    return {key: as_text(outputs[name]["value"]).encode() for key, name in sources.items() if name in outputs}, unusable
