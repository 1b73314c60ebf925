from django.urls import path

from terrace.inventory.search import ROWS
from terrace.ui.inventory import inventory_pages

urlpatterns = [
    path("inventory/", inventory_pages.first_with_matches, name="inventory"),
    *(path(f"inventory/{kind}/", inventory_pages.show, {"kind": kind}, name=f"inventory-{kind}") for kind in ROWS),
    *(path(f"inventory/{kind}/export/", inventory_pages.download, {"kind": kind}) for kind in ROWS),
]
