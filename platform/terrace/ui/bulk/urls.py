from django.urls import path

from terrace.ui.bulk import bulk_pages

urlpatterns = [
    path("bulk-actions/", bulk_pages.listing, name="bulk-actions"),
    path("new/bulk-action/", bulk_pages.new, name="new-bulk-action"),
    path("bulk-actions/<uuid:id>/", bulk_pages.show, name="bulk-action"),
    path("bulk-actions/<uuid:id>/start/", bulk_pages.start, name="start-bulk-action"),
    path("bulk-actions/<uuid:id>/stop/", bulk_pages.stop, name="stop-bulk-action"),
]
