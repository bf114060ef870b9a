"""Solving (HᵀH + ridge I) W = HᵀY, also where HᵀH is singular."""

import numpy as np
from scipy.linalg import cho_solve, lapack

from rootmesh.topologies.arrays import Floats

LEAST_RIDGE_PER_ROW = 1e-9
"""Below this, rounding and not the ridge would decide the weights of overlapping features."""
_NULL = 1e-11
"""Eigenvalues below this share of the greatest are rounding errors."""


def solve_ridge(gram: Floats, cross: Floats, ridge: float) -> Floats:
    """With no ridge, the shortest of the least-squares solutions."""
    if not ridge:
        return np.linalg.pinv(gram, _NULL, hermitian=True) @ cross
    # While lost messages are being made up for, an agent's average can be indefinite. More ridge
    # keeps its estimate from leaping, and is never needed for a true HᵀH.
    while _cholesky(gram, ridge / 2) is None:
        ridge *= 30
        if not np.isfinite(ridge):
            return np.full_like(cross, np.nan)
    factor = _cholesky(gram, ridge)
    assert factor is not None
    return np.asarray(cho_solve((factor, True), cross, check_finite=False), float)


def _cholesky(gram: Floats, shift: float) -> Floats | None:
    shifted = gram.copy()
    shifted.flat[:: len(gram) + 1] += shift
    factor, failed = lapack.dpotrf(shifted.T, lower=True, clean=False, overwrite_a=True)
    return None if failed else np.asarray(factor)
