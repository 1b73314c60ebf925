"""Exports, which are streamed so that their size costs no memory."""

import csv
import io
import json
from collections.abc import AsyncIterator, Iterable

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

CSV = "text/csv; charset=utf-8"
# Spreadsheets also take the full-width forms.
FORMULA_STARTS = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


def download(content: AsyncIterator[bytes], name: str, media_type: str) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name), "Cache-Control": "no-store"}
    return StreamingHttpResponse(content, content_type=media_type, headers=headers)


def csv_heading(columns: Iterable[str]) -> bytes:
    # Without the byte-order mark, Excel misreads anything but ASCII.
    return b"\xef\xbb\xbf" + csv_lines([columns])


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    # Every cell is quoted, so that a semicolon in one starts no new cell where that is the separator.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _cell(value: object) -> str:
    """A leading apostrophe makes a spreadsheet show the cell instead of working it out."""
    is_json = isinstance(value, dict | list | bool)
    text = json.dumps(value, ensure_ascii=False) if is_json else "" if value is None else str(value)
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text
