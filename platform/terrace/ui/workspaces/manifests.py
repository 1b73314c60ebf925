"""A tenant, set or workspace as the manifest that would make it."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header

from terrace.accounts.models import User
from terrace.cluster import manifests
from terrace.tenants.models import Role, Tenant
from terrace.ui.common.pages import page
from terrace.ui.common.yaml_text import as_yaml
from terrace.ui.workspaces.workspace_settings import settings_context
from terrace.variables.models import VariableSet
from terrace.variables.specs import Variable
from terrace.workspaces.models import Workspace

LONGEST_STEM = 240
NO_CHANNELS = "Only the tenant's admins see notificationChannels. Applying this as it is would delete those channels."


@page(of=Workspace)
def of_workspace(request: HttpRequest, user: User, workspace: Workspace) -> HttpResponse:
    context = settings_context(workspace, user) | {"owned": workspace, "noun": "workspace"}
    return _show(request, "workspace/manifest.html", context, manifests.copy_of(workspace), workspace.secrets)


@page(of=VariableSet)
def of_set(request: HttpRequest, user: User, found: VariableSet) -> HttpResponse:
    context = {"set": found, "owned": found, "noun": "set"}
    return _show(request, "set_manifest.html", context, manifests.copy_of(found), found.secrets)


@page(of=Tenant)
def of_tenant(request: HttpRequest, user: User, tenant: Tenant) -> HttpResponse:
    # Only admins may know where a channel sends to.
    lacks_channels = "notificationChannels" in tenant.entries and not tenant.allows(user, Role.ADMIN)
    manifest = manifests.copy_of(tenant)
    manifest["spec"] = manifest["spec"] | tenant.entries
    if lacks_channels:
        del manifest["spec"]["notificationChannels"]
    context = {"tenant": tenant, "owned": tenant, "noun": "tenant", "warning": NO_CHANNELS if lacks_channels else ""}
    return _show(request, "tenant/manifest.html", context, manifest, {})


def _show(
    request: HttpRequest, template: str, context: dict[str, Any], manifest: dict[str, Any], secrets: dict[str, str]
) -> HttpResponse:
    # With Terrace's labels it would count as a copy, not as a manifest.
    del manifest["metadata"]["labels"]
    name = manifest["metadata"]["name"]
    secret_name, keys = f"{name[:LONGEST_STEM].rstrip('.-')}-{context['noun']}", []

    def referenced(item: dict[str, Any]) -> dict[str, Any]:
        variable = Variable.stored(item)
        if variable.slot not in secrets or variable.is_reference or not variable.sensitive:
            return item
        keys.append(f"{variable.phase or 'env'}.{variable.key}" if variable.environment_variable else variable.key)
        return item | {"valueFrom": {"secretKeyRef": {"name": secret_name, "key": keys[-1]}}}

    if variables := manifest["spec"].get("variables"):
        manifest["spec"] = manifest["spec"] | {"variables": [referenced(item) for item in variables]}
    text = as_yaml(manifest)
    if keys:
        text = f"# First create the Secret {secret_name}, with the keys {', '.join(keys)}.\n{text}"
    if warning := context.get("warning"):
        text = f"# {warning}\n{text}"
    if "download" in request.GET:
        disposition = content_disposition_header(as_attachment=True, filename=f"{name}.yaml")
        return HttpResponse(text, "application/yaml; charset=utf-8", headers={"Content-Disposition": disposition})
    secret = {"name": secret_name, "namespace": manifest["metadata"].get("namespace"), "entries": keys}
    return render(request, template, context | {"manifest": text, "secret": secret})
