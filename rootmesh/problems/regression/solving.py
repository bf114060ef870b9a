"""Solving (HᵀH + ridge I) W = HᵀY, also where HᵀH is singular."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from rootmesh.arrays import Floats

LEAST_RIDGE_PER_ROW = 1e-9
"""Below this, rounding and not the ridge would decide the weights of overlapping features."""
SAFE_RIDGE_PER_ROW = 1e-8
"""The least that is ever chosen for the user."""
_NULL = 1e-11
"""Eigenvalues below this share of the greatest are rounding errors."""


def solve_ridge(gram: Floats, cross: Floats, ridge: float) -> Floats:
    """(gram + ridge I)⁻¹ cross. With no ridge, the shortest least-squares solution."""
    if not ridge:
        return np.linalg.pinv(gram, _NULL, hermitian=True) @ cross
    return np.asarray(cho_solve(cho_factor(gram + ridge * np.eye(len(gram)), True), cross), float)


def null_space(gram: Floats) -> Floats:
    """The directions, as columns, that `solve_ridge` leaves at zero when there is no ridge."""
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors[:, values <= _NULL * values[-1]], float)


def inverse_root(gram: Floats) -> Floats:
    """The symmetric T for which T Tᵀ cross is the shortest least-squares solution."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > _NULL * values[-1]
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T, float)


def whitening(matrix: Floats) -> Floats:
    """T with Tᵀ matrix T = I, from the Cholesky factor.

    LAPACK would be quicker, but its rounding depends on the number of threads, and the agents'
    estimates should not.
    """
    lower, inverse = np.zeros_like(matrix), np.eye(len(matrix))
    for k in range(len(matrix)):
        column = matrix[k:, k] - np.einsum("ij,j->i", lower[k:, :k], lower[k, :k])
        lower[k:, k] = column / np.sqrt(column[0])
        inverse[k, :k] = -np.einsum("i,ij->j", lower[k, :k], inverse[:k, :k])
        inverse[k] /= lower[k, k]
    return inverse.T.copy()
