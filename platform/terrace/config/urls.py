from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from terrace.accounts import api as accounts
from terrace.audit import api as audit
from terrace.core.http import unknown_route
from terrace.outputs import api as outputs
from terrace.runs import api as runs
from terrace.state import api as state
from terrace.tenants import api as tenants
from terrace.workspaces import api as workspaces

api = [
    path("schema/", SpectacularJSONAPIView.as_view(), name="schema"),
    *(route for app in (accounts, audit, tenants, workspaces, state, outputs, runs) for route in app.routes),
]

urlpatterns = [
    path("api/v1/", include((api, "api"))),
    re_path(r"^api/", unknown_route),
    path("", include("terrace.ui.urls")),
]

handler500 = "terrace.core.http.server_error"
