"""Rows of totals, which would pass for one huge reading."""

import re

import numpy as np

from rootmesh.core.data.cells import Cells
from rootmesh.core.data.columns import Table
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings
from rootmesh.topologies.arrays import Floats

_LABEL = re.compile(
    r"((grand |sub)?totals?|totale|totaal|sum|summe|suma|somme|gesamt|average|mean|mittelwert):?",
    re.IGNORECASE,
)
_LAST_ROWS = 5
_LEAST_SUMMED = 5


def without_totals(cells: Cells, settings: DataSettings) -> Cells:
    """Drop last rows whose label is in `missing`, and refuse others with a label such as Total."""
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
    return cells.without(np.unique(dropped).astype(np.int64), "totals")


def refuse_sums(rows: Floats, last_piece: Table) -> None:
    """Refuse a last row without such a label, if it is the sum of the rows above."""
    if len(rows) <= _LEAST_SUMMED:
        return
    sums = np.array([np.nansum(column) for column in rows[:-1].T])
    large = abs(rows[-1]) > 2 * np.array([np.fmax.reduce(abs(column)) for column in rows[:-1].T])
    if np.sum(large & np.isclose(sums, rows[-1], rtol=1e-4, atol=0)) >= min(2, len(sums)):
        raise InputError(
            f"{last_piece.where(-1)}: this row holds the totals of the rows above, not a reading. "
            "Delete it."
        )
