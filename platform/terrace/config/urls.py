from django.urls import include, path, re_path

from terrace.admin.site import site
from terrace.core.http.api import schema
from terrace.core.http.messages import unknown_route
from terrace.drift import api as drift
from terrace.editing.api import audit, credentials, policy_sets, tenants, users, variable_sets, workspaces
from terrace.fleet import api as fleet
from terrace.identity import discovery
from terrace.inventory import api as inventory
from terrace.notifications import api as notifications
from terrace.operations import metrics
from terrace.outputs import api as outputs
from terrace.registry import api as modules
from terrace.registry import protocol as module_registry
from terrace.runs.api import inbox, runs
from terrace.state_ops import api as state_api
from terrace.state_ops import http_backend
from terrace.tfe import urls as tfe
from terrace.uploads import api as uploads
from terrace.vcs import api as vcs

EDITING_APIS = (users, audit, tenants, credentials, variable_sets, policy_sets, workspaces, fleet)
OTHER_APIS = (vcs, notifications, outputs, uploads, modules, runs, inbox, state_api, http_backend, drift, inventory)
api = [
    path("schema/", schema, name="schema"),
    *(route for app in (*EDITING_APIS, *OTHER_APIS) for route in app.routes),
]

urlpatterns = [
    path("api/v1/", include((api, "api"))),
    path("api/v2/", include(tfe.api)),
    *tfe.routes,
    path("hooks/git/<tenant>/", vcs.deliver),
    *discovery.routes,
    *module_registry.routes,
    path("metrics", metrics.for_administrators),
    re_path(r"^api/", unknown_route),
    path("admin/", site.urls),
    path("", include("terrace.ui.urls")),
]

handler500 = "terrace.gateway.crowding.server_error"
