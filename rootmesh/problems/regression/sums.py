"""The sums of products that a least-squares fit needs, for one agent and for all."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.arrays import Floats, Ints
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


def block_total(agents: Iterable[Sums], rows: int) -> Record:
    """A block's answer, in fixed point: integers add up to the same bits in any order."""
    totals: dict[str, Ints] = {}
    for sums in agents:
        for name, part in sums._asdict().items():
            totals[name] = totals.get(name, 0) + np.rint(part / _unit(rows)).astype(np.int64)
    return totals


def pooled(answers: list[Record], rows: int) -> Sums:
    # A block whose agents are all absent has no sums.
    parts = (sum(answer.get(name, 0) for answer in answers) for name in Sums._fields)
    return Sums(*(np.asarray(part) * _unit(rows) for part in parts))


def ask_sums(basis: Basis, rows: int, thinning: int = 1) -> Inquiry[Sums]:
    """The pooled sums for a basis on trial, over about one in `thinning` of all `rows`."""
    answers = yield Ask("sums", {"basis": basis.as_record(), "rows": rows, "thinning": thinning})
    return pooled(answers, rows)


def ask_totals() -> Inquiry[tuple[Sums, list[Ints]]]:
    """The present agents' pooled sums, and which agents those are in each block."""
    # A node may have come back with more rows than the survey saw, and must not overflow the sums.
    sizes = yield Ask("size of sums")
    size = sum(answer["size"] for answer in sizes)
    sums = pooled((yield Ask("totals", {"size": size})), size)
    return sums, [answer["present"] for answer in sizes]


def _unit(rows: int) -> float:
    """No feature or target has a mean square much above 1, so no sum is much above `rows`."""
    return 2.0 ** (rows.bit_length() - 61)


def thinned(rows: Floats, thinning: int) -> Floats:
    """About one row in `thinning`, picked by its values, so that it matters not who holds it."""
    if thinning == 1:
        return rows
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return np.asarray(rows[hashes % np.uint64(thinning) == 0])
