"""The linear features: standardised inputs, without those that would make the fit ambiguous."""

import numpy as np

from rootmesh.topologies.arrays import Bools, Floats

_DEPENDENT = 1e-13
"""An input of which the others leave this share of the variance is their combination."""
_WELL_CONDITIONED = 1e-3


def standardising(variance: Floats, used: Bools) -> Floats:
    """The matrix that takes centred inputs to the used ones, each with variance 1."""
    return np.eye(len(variance))[:, used] / np.sqrt(variance[used])


def repeats(correlation: Floats) -> Bools:
    """The inputs that only restate an earlier one, perhaps in other units."""
    return np.asarray(np.tril(np.abs(correlation) > 1 - _DEPENDENT, -1).any(axis=1))


def decorrelating(correlation: Floats) -> Floats:
    """A change of inputs that leaves a least-squares fit the same, and safe from rounding.

    It is the identity unless the inputs are nearly dependent. Then each gives way to what the
    earlier ones leave of it (Gram-Schmidt), and is dropped if they leave nothing.
    """
    identity = np.eye(len(correlation))
    if not len(correlation) or np.linalg.eigvalsh(correlation)[0] > _WELL_CONDITIONED:
        return identity
    change, kept = np.zeros_like(identity), 0
    for direction in identity:
        earlier = change[:, :kept]
        for _ in range(2):  # The second pass removes the rounding of the first.
            direction = direction - earlier @ (earlier.T @ (correlation @ direction))
        left = direction @ correlation @ direction
        if left > _DEPENDENT * (direction @ direction):
            change[:, kept] = direction / np.sqrt(left)
            kept += 1
    return change[:, :kept].copy()
