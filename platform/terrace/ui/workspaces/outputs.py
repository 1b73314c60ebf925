"""A workspace's outputs, where they are delivered, and how a pod reads them."""

import re
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from terrace.accounts.models import User
from terrace.core import exact_json
from terrace.outputs.actions import (
    SecretTakeover,
    absent_keys,
    ask_takeover,
    conflicting_secret_at,
    read_outputs,
    was_quoted,
    why_barred,
)
from terrace.outputs.consumers import consumers_of, list_again
from terrace.outputs.content import absent_in_words, content_for
from terrace.outputs.sharing import names_by_tenant
from terrace.tenants.models import Role
from terrace.ui.common.pages import page, posted, refusal_as_message
from terrace.ui.common.yaml_text import as_yaml
from terrace.ui.workspaces.workspace_tabs import tab_context
from terrace.workspaces.models import Workspace
from terrace.workspaces.status import RESTARTS_OFF, delivery_condition
from terrace.workspaces.targets import OutputShare, OutputTarget


@page("GET", "HEAD", "POST", of=Workspace)
def show(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    context = tab_context(workspace, user) | outputs_context(request, workspace, user)
    spec, outputs = workspace.spec, dict(context["outputs"])
    consumers = consumers_of([workspace.id])[workspace.id]
    list_again(workspace.id, consumers.values())
    context |= {
        "has_cluster": settings.IN_CLUSTER_MODE,
        "restarts_off": "" if settings.RESTART_CONSUMERS else RESTARTS_OFF,
    }
    for delivery in context["deliveries"]:
        delivery["consumers"] = consumers.get(delivery["target"].address)
        content = content_for(delivery["target"], spec, outputs)
        # Before the first apply, the keys that the spec names are all there is to go by.
        keys = list(content.data) if outputs else delivery["target"].keys or [item.secret_key for item in spec.outputs]
        delivery["snippet"] = _snippet(delivery["target"], keys)
        delivery["takeover"] = _takeover(workspace, delivery["target"], user)
        delivery["is_quoted"] = "outputFormat" not in workspace.document and was_quoted(workspace, delivery["target"])
    return render(request, "workspace/outputs.html", context | {"shares": _shares(spec.share_outputs, outputs)})


@page("POST", of=Workspace)
def take_over(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    workspace.tenant.require(user, Role.ADMIN, "take over a Secret")
    with refusal_as_message(request):
        wanted = SecretTakeover.parse({field: posted(request, field) or None for field in ("namespace", "name")})
        secret = ask_takeover(workspace, wanted, acting_user=user)
        messages.success(request, f"Terrace is taking over the Secret {secret}.")
    return redirect("workspace-outputs", workspace.tenant.name, workspace.name)


def outputs_context(request: HttpRequest, workspace: Workspace, user: User) -> dict[str, Any]:
    """A POST shows the sensitive outputs, so that no link or reload reveals them."""
    revealed = request.method == "POST"
    outputs = read_outputs(workspace, reveal=revealed, acting_user=user)
    for output in outputs.values():
        value = output["value"]
        output["text"] = value if isinstance(value, str) else exact_json.dumps(value, indent=2)
    targets = workspace.current_delivery.get("targets", [])
    outcomes = {(item["kind"], item["namespace"], item["name"]): item for item in targets}
    overall = delivery_condition(workspace)
    pending = {"reason": overall.reason, "message": overall.message}
    return {
        # A list, because a template would take an output named `items` for the method.
        "outputs": list(outputs.items()),
        "revealed": revealed,
        "absent_keys": absent_in_words(absent_keys(workspace)),
        "has_sensitive": any(item["sensitive"] for item in outputs.values()),
        "deliveries": [_delivery(target, outcomes.get(target.address), pending) for target in workspace.output_targets],
    }


def _delivery(target: OutputTarget, outcome: dict[str, str] | None, pending: dict[str, str]) -> dict[str, Any]:
    report = outcome or pending
    return {
        "target": target,
        "status": re.sub("(?<=.)([A-Z])", r" \1", report["reason"]).capitalize(),
        "tone": "" if outcome is None else "Completed" if outcome["reason"] == "Delivered" else "Failed",
        "message": report["message"],
    }


def _shares(shares: list[OutputShare], outputs: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    is_sensitive = {name: output["sensitive"] for name, output in outputs.items()}
    return [
        {
            "tenant": tenant,
            "outputs": [(name, is_sensitive[name]) for name in names],
            "absent": sorted({key for item in shares if tenant in item.tenants for key in item.keys or []} - {*names}),
        }
        for tenant, names in names_by_tenant(shares, is_sensitive).items()
    ]


def _takeover(workspace: Workspace, target: OutputTarget, user: User) -> dict[str, Any] | None:
    kind, namespace, name = target.address
    if kind != "Secret" or not (conflicting := conflicting_secret_at(workspace, namespace, name)):
        return None
    never = conflicting["never"] and f"It cannot be taken over: {conflicting['never']}."
    return {
        "asked": conflicting["uid"] in workspace.takeover_uids,
        "barred": never or why_barred(workspace, namespace, user),
    }


def _snippet(target: OutputTarget, keys: list[str]) -> str:
    selector = "secretKeyRef" if target.kind == "Secret" else "configMapKeyRef"
    env = [
        {"name": re.sub(r"\W|^(?=\d)", "_", key).upper(), "valueFrom": {selector: {"name": target.name, "key": key}}}
        for key in keys
    ]
    return as_yaml({"env": env}) if env else ""
