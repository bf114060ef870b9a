"""The sums of products that a least-squares fit needs, for one agent and for all."""

from typing import NamedTuple

import numpy as np

from rootmesh.arrays import Floats
from rootmesh.problems.regression.features.basis import Basis


class Sums(NamedTuple):
    gram: Floats
    """HᵀH."""
    cross: Floats
    """HᵀY."""
    squares: Floats
    """The diagonal of YᵀY."""

    @property
    def rows(self) -> int:
        return round(float(self.gram[0, 0]))


def sums_of(basis: Basis, rows: Floats) -> Sums:
    size, targets = basis.size, len(basis.target_mean)
    gram, cross, squares = np.zeros((size, size)), np.zeros((size, targets)), np.zeros(targets)
    for _, features, values in basis.examples(rows):
        gram += features.T @ features
        cross += features.T @ values
        squares += np.einsum("ij,ij->j", values, values)
    return Sums(gram, cross, squares)


def thinned(rows: Floats, thinning: int) -> Floats:
    """About one row in `thinning`, picked by its values, so that it matters not who holds it."""
    if thinning == 1:
        return rows
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return np.asarray(rows[hashes % np.uint64(thinning) == 0])
