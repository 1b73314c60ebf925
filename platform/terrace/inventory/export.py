"""A search's results as a CSV file."""

from collections.abc import AsyncIterator

from django.http import StreamingHttpResponse

from terrace.core.db.connection import in_thread
from terrace.core.http.downloads import CSV, csv_heading, csv_lines, download
from terrace.inventory.search import ROWS, Search

BATCH = 500


def export(search: Search, kind: str) -> StreamingHttpResponse:
    return download(_stream(search, kind), f"inventory-{kind}.csv", CSV)


async def _stream(search: Search, kind: str) -> AsyncIterator[bytes]:
    yield csv_heading(ROWS[kind].model_fields)
    cursor = ""
    while True:
        found = await in_thread(search.page, kind, cursor, BATCH)
        yield csv_lines(match.row.model_dump().values() for match in found.matches)
        if not (cursor := found.cursor):
            return
