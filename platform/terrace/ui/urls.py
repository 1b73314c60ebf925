from django.urls import include, path

from terrace.ui.forms.form_views import blank_part

AREAS = ("accounts", "bulk", "inventory", "modules", "policies", "runs", "tenants", "variables", "workspaces")

urlpatterns = [
    path("forms/part/", blank_part, name="form-part"),
    *(path("", include(f"terrace.ui.{area}.urls")) for area in AREAS),
]
