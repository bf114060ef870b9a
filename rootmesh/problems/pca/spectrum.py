"""The pooled covariance's leading eigenvalues, measured to choose a step and to check an answer.

The conductor only ever multiplies through the blocks, and hands no eigenvector to the agents.
"""

from dataclasses import dataclass

import numpy as np

from rootmesh.arrays import Floats
from rootmesh.problems.pca.queries import Products
from rootmesh.queries.base import Inquiry, ask

_WHOLE_UP_TO = 100
_SPARE_VECTORS = 4
_KRYLOV_ROUNDS = 16
_TIED = 1e-9
_SHARP = 1e-4


@dataclass(frozen=True)
class Spectrum:
    values: Floats
    """In falling order."""
    vectors: Floats
    """A row for each value."""
    residuals: Floats
    """‖Cv − λv‖ for each, which is zero when the space is small enough to span."""

    def tied_with(self, index: int) -> np.ndarray:
        """Ties chain, so that every value belongs to exactly one group."""
        falls = -np.diff(self.values, prepend=self.values[0])
        groups = np.cumsum(falls > _TIED * self.values + self.rounding)
        tied: np.ndarray = groups == groups[index]
        return tied

    @property
    def rounding(self) -> float:
        return 1e-14 * float(self.values[0])

    def blurred(self, index: int) -> bool:
        """Whether rounding, and not equality, may be what ties this value to others."""
        return bool(self.tied_with(index).sum() > 1 and self.rounding > _SHARP * self.values[index])

    def gap(self, index: int) -> float:
        """The distance down to the next value that differs."""
        lower = self.values[index:][~self.tied_with(index)[index:]]
        return float(self.values[index] - lower.max(initial=0))

    def nearest(self, estimates: Floats) -> Floats:
        """The leading eigenvectors with the signs, and among ties the turns, nearest to these."""
        nearest = np.empty_like(estimates)
        for index in range(len(estimates)):
            tied = self.tied_with(index)
            if tied.argmax() == index:
                space, members = self.vectors[tied], tied[: len(estimates)]
                left, _, right = np.linalg.svd(estimates[members] @ space.T, full_matrices=False)
                nearest[members] = left @ right @ space
        return nearest


def measure_spectrum(
    components: Floats, present: int, rng: np.random.Generator
) -> Inquiry[Spectrum]:
    """Rayleigh-Ritz on all axes, or on a Krylov space from the estimates and random vectors."""
    columns = components.shape[1]
    basis, images = np.empty((0, columns)), np.empty((0, columns))
    lead = np.eye(columns)
    if columns > _WHOLE_UP_TO:
        lead = np.vstack([components, rng.standard_normal((_SPARE_VECTORS, columns))])
    for _ in range(_KRYLOV_ROUNDS):
        fresh = np.linalg.qr(np.vstack([basis, lead]).T)[0].T[len(basis) :]
        if not len(fresh):
            break
        lead = (yield from ask(Products(fresh))) / present
        basis, images = np.vstack([basis, fresh]), np.vstack([images, lead])
    values, turns = np.linalg.eigh(basis @ images.T)
    values, turns = values[::-1], turns.T[::-1]
    vectors = turns @ basis
    residuals = np.linalg.norm(turns @ images - values[:, None] * vectors, axis=1)
    return Spectrum(values.clip(0), vectors, residuals)
