"""The pooled sums of products, in fixed point: integers add up to the same bits in any order."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rootmesh.arrays import Floats, Ints
from rootmesh.problems.regression.features.basis import Basis, PackedBasis
from rootmesh.problems.regression.local import LocalRegression
from rootmesh.problems.regression.sums import Sums, sums_of, thinned
from rootmesh.queries.base import Inquiry, Listed, Sum, ask


class _FixedPoint(NamedTuple):
    gram: Ints
    cross: Ints
    squares: Ints


class _TrialSums(Sum[LocalRegression, _FixedPoint], frozen=True):
    basis: PackedBasis
    rows: int
    thinning: int

    def terms(self, local: LocalRegression) -> _FixedPoint:
        basis = self.basis.unpacked()
        agents = (sums_of(basis, thinned(rows, self.thinning)) for rows in local.rows.rows)
        return _block_total(agents, self.rows)


class _Size(Sum[LocalRegression, Ints], frozen=True):
    """A bound on any sum of products."""

    def terms(self, local: LocalRegression) -> Ints:
        diagonals = np.hstack([local.gram.diagonal(axis1=1, axis2=2), local.squares])
        return np.asarray(np.ceil(diagonals[local.present].max(axis=1)), np.int64)


class _Totals(Sum[LocalRegression, _FixedPoint], frozen=True):
    size: int

    def terms(self, local: LocalRegression) -> _FixedPoint:
        return _block_total(map(local.own_sums, local.present), self.size)


class Eigenvalues(Listed[LocalRegression, Floats], frozen=True):
    """The least and greatest of each agent's HᵀH."""

    basis: PackedBasis

    def answer(self, local: LocalRegression) -> Floats:
        basis = self.basis.unpacked()
        grams = (sums_of(basis, rows).gram for rows in local.rows.rows)
        return np.array([np.linalg.eigvalsh(gram)[[0, -1]] for gram in grams])


def ask_sums(basis: Basis, rows: int, thinning: int = 1) -> Inquiry[Sums]:
    """The pooled sums for a basis on trial, over about one in `thinning` of all `rows`."""
    totals = yield from ask(_TrialSums(basis.packed(), rows, thinning))
    return Sums._make(part * _unit(rows) for part in totals)


def ask_totals() -> Inquiry[Sums]:
    """The present agents' pooled sums."""
    # A node may have come back with more rows than the survey saw, and must not overflow the sums.
    size = int((yield from ask(_Size())))
    return Sums._make(part * _unit(size) for part in (yield from ask(_Totals(size))))


def _block_total(agents: Iterable[Sums], rows: int) -> _FixedPoint:
    totals: list[Any] = [0, 0, 0]
    for sums in agents:
        for place, part in enumerate(sums):
            totals[place] += np.rint(part / _unit(rows)).astype(np.int64)
    return _FixedPoint(*(total[None] for total in totals))


def _unit(rows: int) -> float:
    """No feature or target has a mean square much above 1, so no sum is much above `rows`."""
    return 2.0 ** (rows.bit_length() - 61)
