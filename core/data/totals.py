"""Rows of totals, which would pass for one huge reading."""

import re

import numpy as np

from rootmesh.core.data.cells import Cells
from rootmesh.core.data.numerals import Numerals
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings

_LABEL = re.compile(
    r"((grand |sub)?totals?|totale|totaal|sum|summe|suma|somme|gesamt|average|mean|mittelwert):?",
    re.IGNORECASE,
)
_LAST_ROWS = 5
_LEAST_SUMMED = 5


def without_totals(cells: Cells, numeric: list[int], settings: DataSettings) -> Cells:
    """Drop last rows whose label is in `missing`, and refuse others that look like totals."""
    start = max(0, len(cells) - _LAST_ROWS)
    missing = {str(word).lower() for word in settings.missing}
    dropped = []
    for row, fields in enumerate(cells.rows(start, len(cells)), start):
        for column, cell in zip(cells.columns, fields, strict=True):
            # A label that the rows above have too is one of the column's ordinary values.
            if not _LABEL.fullmatch(cell) or column.index(cell).as_py() < row:
                continue
            if cell.lower() not in missing:
                raise InputError(
                    f"{cells.origin}, line {cells.lines[row]}: {cell!r} marks a row of totals, "
                    f'not a reading. Delete it, or leave it out with missing = ["{cell}"].'
                )
            dropped.append(row)
    if dropped:
        return cells.take(np.delete(np.arange(len(cells)), dropped))
    if len(cells) > _LEAST_SUMMED and _last_row_is_sum(cells, numeric):
        raise InputError(
            f"{cells.origin}, line {cells.lines[-1]}: this row holds the totals of the rows above, "
            "not a reading. Delete it."
        )
    return cells


def _last_row_is_sum(cells: Cells, numeric: list[int]) -> bool:
    sums = 0
    for place in numeric:
        numerals = Numerals(cells.columns[place])
        values = numerals.values(numerals.evident_mark or ".")
        above, last = values[:-1][np.isfinite(values[:-1])], values[-1]
        if np.isnan(last):
            continue
        if not np.isclose(above.sum(), last, rtol=1e-4, atol=0):
            return False
        sums += bool(abs(last) > 2 * np.abs(above).max(initial=0))
    return sums >= 2
