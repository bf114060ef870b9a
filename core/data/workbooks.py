"""The cells of a worksheet."""

import io
import warnings
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np

from rootmesh.core.data.cells import Cells, from_rows
from rootmesh.core.data.text import check_size
from rootmesh.core.errors import InputError


def read_sheet(
    content: bytes, origin: str, sheet: str | None, decimal: str | None
) -> tuple[Cells, list[str]]:
    """The cells of the named worksheet, or of the first that holds a table, and notes."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles.
            titles, title, values = _choose_sheet(content, origin, sheet)
    except InputError:
        raise
    except Exception as error:  # The zip and XML layers each raise their own kinds.
        raise InputError(
            f"{origin} is not an xlsx workbook, or is damaged ({error}). "
            "Unpack it, or save it again as xlsx or CSV."
        ) from error
    rows = [[_spell(value, decimal or ".") for value in row] for row in values]
    cells = from_rows(f"{origin}, sheet {title}", rows).without_empty_rows()
    # A worksheet has no short rows: its empty cells are just not stored.
    cells = replace(cells, widths=np.full(len(cells), len(cells.columns)))
    if sheet or len(titles) == 1:
        return cells, []
    listed = ", ".join(titles)
    return cells, [f"{origin} has the sheets {listed}; {title} was used. `sheet` picks another."]


def _choose_sheet(
    content: bytes, origin: str, sheet: str | None
) -> tuple[list[str], str, list[list[object]]]:
    import openpyxl  # type: ignore[import-untyped]

    archive = zipfile.ZipFile(io.BytesIO(content))
    check_size(origin, sum(part.file_size for part in archive.infolist()))
    # The lean read-only mode does not tell which cells are merged.
    merged = any(b"mergeCell " in archive.read(name) for name in archive.namelist())
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=not merged, data_only=True)
    titles = [page.title for page in book.worksheets]
    seen = {}
    for page in book.worksheets:
        if page.title.lower() == sheet.lower() if sheet else page.sheet_state == "visible":
            seen[page.title] = rows = _values(page, merged)
            numeric = sum(any(isinstance(value, int | float) for value in row) for row in rows)
            if numeric > 1 and 2 * numeric >= sum(map(any, rows)):
                break
    if not seen:
        raise InputError(
            f"{origin} has no sheet {sheet!r}. Set `sheet` to one of {', '.join(titles)}."
        )
    title = max(seen, key=lambda title: len(seen[title]))
    return titles, title, seen[title]


def _values(page: Any, merged: bool) -> list[list[object]]:
    """A cell that is merged downwards gives its value to each of its rows."""
    if not merged:
        page.reset_dimensions()  # Some programs state them wrongly.
    rows = [list(row) for row in page.iter_rows(values_only=True)]
    for area in page.merged_cells.ranges if merged else ():
        for row in rows[area.min_row : area.max_row]:
            row[area.min_col - 1] = rows[area.min_row - 1][area.min_col - 1]
    return rows


def _spell(value: object, decimal: str) -> str:
    if isinstance(value, float):
        digits = repr(value)
        # A fourth decimal keeps a true 1.234 from looking like a group of thousands.
        padding = "0" if digits[-4:-3] == "." else ""
        return digits.replace(".", decimal) + padding
    return "" if value is None else str(value).strip()
