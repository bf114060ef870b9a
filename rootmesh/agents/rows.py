"""Operations on arrays of many short rows, for which NumPy's and SciPy's usual ones are slow."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse._sparsetools import csr_matvecs

from rootmesh.arrays import Floats, Ints
from rootmesh.errors import RunError

Links = Ints | slice
"""Rows of an array that has one for each link."""


def weighted_sums(matrix: csr_array, table: Floats, onto: Floats | None = None) -> Floats:
    """`matrix @ table`, added in place to `onto` if that is given.

    It leaves out the checks that cost a small block more than its sums do.
    """
    (agents, height), width = matrix.shape, table.shape[1]
    if len(table) < height:
        raise RunError("The algorithm's message must have a row for each agent.")
    sums = np.zeros((agents, width)) if onto is None else onto
    csr_matvecs(agents, height, width, matrix.indptr, matrix.indices, matrix.data, table, sums)
    return sums


class Scaler:
    """Adds weighted rows, up to `most` at a time, in one pass."""

    def __init__(self, most: int) -> None:
        self._diagonal = np.arange(most + 1, dtype=np.int32)

    def add(self, target: Floats, places: Links, weights: Floats, rows: Floats) -> None:
        """`target[places] += weights[:, None] * rows`."""
        onto = take_rows(target, places)
        count, width = onto.shape
        assert rows.shape == onto.shape and len(weights) == count < len(self._diagonal)
        csr_matvecs(count, count, width, self._diagonal, self._diagonal, weights, rows, onto)
        if not isinstance(places, slice):
            put_rows(target, places, onto)


def take_rows(source: Floats, places: Links) -> Floats:
    return source[places] if isinstance(places, slice) else source.take(places, axis=0)


def put_rows(target: Floats, places: Ints, rows: Floats) -> None:
    """`target[places] = rows`, copying each row as one item."""
    item = f"V{target.shape[1] * target.itemsize}"
    target.view(item).put(places, np.ascontiguousarray(rows, target.dtype).view(item))
