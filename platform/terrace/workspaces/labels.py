"""A workspace's labels as rows, and the selectors that find them."""

from django.db.models import Exists, OuterRef, Q

from terrace.core.errors import Invalid
from terrace.workspaces.models import Label, Workspace
from terrace.workspaces.specs import LABEL_KEY


def store_labels(workspace: Workspace, labels: dict[str, str]) -> None:
    """Call under the workspace's lock."""
    if dict(workspace.label_rows.values_list("key", "value")) != labels:
        workspace.label_rows.all().delete()
        Label.objects.bulk_create(Label(workspace=workspace, key=key, value=value) for key, value in labels.items())


def selected_by(selector: str) -> Q:
    """`KEY=VALUE`, `KEY` for any value, or `!KEY` for a workspace without that label."""
    key, has_value, value = selector.removeprefix("!").partition("=")
    is_negated = selector.startswith("!")
    if not LABEL_KEY.holds(key) or (is_negated and has_value):
        raise Invalid({"label": "must be KEY=VALUE, KEY or !KEY, with a key of ASCII letters, digits and '-_./'"})
    labels = Label.objects.filter(workspace=OuterRef("pk"), key=key)
    found = Exists(labels.filter(value=value) if has_value else labels)
    return Q(~found if is_negated else found)
