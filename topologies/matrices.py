"""The user's own matrices, checked and made sparse."""

from collections.abc import Sequence

import numpy as np

from rootmesh.arrays import Bools, Floats
from rootmesh.errors import InputError
from rootmesh.topologies.entries import assemble
from rootmesh.topologies.graphs import require_room
from rootmesh.topologies.names import a_few
from rootmesh.topologies.weights import Weights

_ROUNDING = 1e-6
"""How far a sum may be from 1. Matrices saved in single precision pass."""
_LEAST_SELF_WEIGHT = 1e-12
"""Anything less may be the rounding error of a row's sum."""


def from_matrices(matrices: Floats, names: Sequence[str]) -> Weights:
    """The weights of an array of shape (period, N, N), whose [k, i, j] is what i gives j."""
    period, agents, _ = matrices.shape
    require_room(int(np.count_nonzero(matrices)) - period * agents)
    phases = []
    for phase in range(period):
        matrix = np.array(matrices[phase], dtype=np.float64)
        _check(matrix, names, f"Matrix {phase} (slot {phase + 1})" if period > 1 else "The matrix")
        np.fill_diagonal(matrix, 0)
        keys = np.flatnonzero(matrix)
        phases.append((keys, matrix.ravel()[keys]))
    return assemble(agents, phases)


def _check(matrix: Floats, names: Sequence[str], which: str) -> None:
    def refuse(faulty: Bools, fault: str, remedy: str) -> None:
        if faulty.any():
            culprits = a_few(names, np.flatnonzero(faulty))
            raise InputError(f"{which} of the network {fault} {culprits}. {remedy}")

    rule = "Every weight must be a number from 0 to 1."
    refuse(~np.isfinite(abs(matrix).max(axis=1)), "is not finite in the rows of agents", rule)
    refuse(matrix.min(axis=1) < 0, "has negative weights in the rows of agents", rule)
    for lines, sums in ("rows", matrix.sum(axis=1)), ("columns", matrix.sum(axis=0)):
        off = np.abs(sums - 1) > _ROUNDING
        refuse(
            off,
            f"is not doubly stochastic in the {lines} of agents",
            f"The first of these sums to {sums[off.argmax()]:.7g}, and every row and column must "
            "sum to 1. The kind 'graph' makes such weights from the links alone.",
        )
    # An agent's own weight is what its links leave of 1, so rounding must not use it up.
    own = np.minimum(matrix.diagonal(), 1 - matrix.sum(axis=1) + matrix.diagonal())
    refuse(
        own < _LEAST_SELF_WEIGHT,
        "has no self-weight for agents",
        "Without one, estimates can swing for ever. (W + I) / 2 has the same links and is safe.",
    )
