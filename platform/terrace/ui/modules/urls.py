from django.urls import path

from terrace.ui.common.pages import TENANT
from terrace.ui.modules import module_pages

MODULE = f"{TENANT}modules/<name>/<system>/"

urlpatterns = [
    path("modules/", module_pages.listing, name="modules"),
    path(MODULE, module_pages.show, name="module"),
    path(f"{MODULE}share/", module_pages.share),
    path(f"{MODULE}delete/", module_pages.delete),
    path(f"{MODULE}<version>/", module_pages.show),
    path(f"{MODULE}<version>/delete/", module_pages.delete_version),
]
