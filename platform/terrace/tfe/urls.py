"""docs/reference/hcp-api.md lists these."""

from django.urls import path, re_path

from terrace.tfe import login, logs, organizations, runs, state, workspaces
from terrace.tfe.finding import HEX_ID
from terrace.tfe.jsonapi import endpoint
from terrace.tfe.signatures import route_for

ORGANIZATION = "organizations/<organization>"
NAMED, WORKSPACE, RUN = f"{ORGANIZATION}/workspaces/<name>", "workspaces/<id>", "runs/<id>"
one_workspace = endpoint(get=workspaces.read, patch=workspaces.update, delete=workspaces.delete)

api = [
    path("ping", endpoint(get=organizations.ping, needs_token=False)),
    path("account/details", endpoint(get=organizations.account)),
    path("organizations", endpoint(get=organizations.list_all)),
    path(ORGANIZATION, endpoint(get=organizations.read)),
    path(f"{ORGANIZATION}/entitlement-set", endpoint(get=organizations.entitlements)),
    path(f"{ORGANIZATION}/projects", endpoint(get=organizations.projects)),
    path(f"{ORGANIZATION}/runs/queue", endpoint(get=organizations.queue)),
    path(f"{ORGANIZATION}/workspaces", endpoint(get=workspaces.list_all, post=workspaces.create)),
    path(NAMED, one_workspace),
    path(f"{NAMED}/actions/safe-delete", endpoint(post=workspaces.delete_if_empty)),
    path(WORKSPACE, one_workspace),
    path(f"{WORKSPACE}/actions/safe-delete", endpoint(post=workspaces.delete_if_empty)),
    path(f"{WORKSPACE}/relationships/tags", endpoint(post=workspaces.add_tags)),
    path(f"{WORKSPACE}/tag-bindings", endpoint(get=workspaces.tag_bindings, patch=workspaces.add_tag_bindings)),
    path(f"{WORKSPACE}/vars", endpoint(get=workspaces.variables)),
    path(f"{WORKSPACE}/all-vars", endpoint(get=workspaces.variables)),
    path(f"{WORKSPACE}/actions/lock", endpoint(post=state.lock)),
    path(f"{WORKSPACE}/actions/unlock", endpoint(post=state.unlock)),
    path(f"{WORKSPACE}/actions/force-unlock", endpoint(post=state.force_unlock)),
    path(f"{WORKSPACE}/current-state-version", endpoint(get=state.current_version)),
    path(f"{WORKSPACE}/current-state-version-outputs", endpoint(get=state.outputs)),
    path(f"{WORKSPACE}/state-versions", endpoint(post=state.create_version)),
    path(f"{WORKSPACE}/states/<version>", endpoint(get=state.download)),
    path("state-versions/<id>", endpoint(get=state.version_by_id)),
    re_path(rf"^state-version-outputs/wsout-(?P<id>{HEX_ID})-(?P<name>[0-9a-f]+)$", endpoint(get=state.output)),
    path(f"{WORKSPACE}/configuration-versions", endpoint(post=runs.create_version)),
    path("configuration-versions/<id>", endpoint(get=runs.read_version)),
    path(f"{WORKSPACE}/runs", endpoint(get=runs.list_of_workspace)),
    path("runs", endpoint(post=runs.create)),
    path(RUN, endpoint(get=runs.read)),
    path(f"{RUN}/run-events", endpoint(get=runs.events)),
    path(f"{RUN}/actions/apply", endpoint(post=runs.apply)),
    path(f"{RUN}/actions/cancel", endpoint(post=runs.cancel)),
    path(f"{RUN}/actions/discard", endpoint(post=runs.discard)),
    path("plans/<id>", endpoint(get=runs.read_plan)),
    path("applies/<id>", endpoint(get=runs.read_apply)),
    re_path(f"^{route_for('code')}$", endpoint(put=runs.upload_code, needs_token=False)),
    re_path(f"^{route_for('state')}$", endpoint(put=state.upload, needs_token=False)),
    re_path(f"^{route_for('logs')}$", endpoint(get=logs.read, needs_token=False)),
    re_path("", endpoint()),
]
routes = [
    path(".well-known/terraform.json", login.services),
    path("api/oauth/token", login.exchange_code),
    re_path(rf"^app/.+/runs/(?P<id>run-{HEX_ID})$", runs.to_page),
]
