from django.urls import path

from terrace.ui.common.pages import TENANT
from terrace.ui.policies import sets

urlpatterns = [
    path("policy-sets/", sets.of_platform, name="policy-sets"),
    path("new/policy-set/", sets.new_set, name="new-policy-set"),
    path("policy-sets/<name>/", sets.edit_set, name="policy-set"),
    path("policy-sets/<name>/delete/", sets.delete, name="delete-policy-set"),
    path(f"{TENANT}policy-sets/", sets.of_tenant, name="policy-sets"),
    path(f"{TENANT}new/policy-set/", sets.new_set, name="new-policy-set"),
    path(f"{TENANT}policy-sets/<name>/", sets.edit_set, name="policy-set"),
    path(f"{TENANT}policy-sets/<name>/delete/", sets.delete, name="delete-policy-set"),
    path("policy-previews/<uuid:id>/", sets.preview, name="policy-preview"),
]
