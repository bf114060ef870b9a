"""The common gain for a root or minimum: an inverse of the slopes that is safe to use.

Singular vectors of tied values are arbitrary, and turn with the last bits of the slopes. The gain
must not depend on them, or the answer would differ between machines.
"""

import numpy as np

from rootmesh.core.problems.base import rounded
from rootmesh.core.problems.probing import Slopes, standard_error
from rootmesh.core.review import norm
from rootmesh.topologies.arrays import Floats

_LEVEL = 1e-8
"""A slope this small, next to the steepest, may be rounding."""
_CLEAR_PUSH = 4
"""Standard errors."""
_GRAIN = 2.0**20


def may_be_level(slopes: Slopes, residual: Floats, trust: float) -> bool:
    """Whether some direction has no slope, so that only the push along it can set its gain."""
    values = np.linalg.svd(slopes.matrix, compute_uv=False)
    return slopes.whole and bool(values[-1] <= _LEVEL * max(values[0], norm(residual) / trust))


def gain_for(slopes: Slopes, observations: Floats, trust: float) -> Floats:
    """It undoes the slopes, but takes no step from these observations longer than `trust`."""
    if not slopes.whole:
        flattest = slopes.flattest if slopes.images.any() else 0.0
        least = 1e-3 * norm(observations.mean(axis=0)) / trust
        return np.array([rounded(1 / max(flattest, least))])
    # Undoing an unstable slope would lead to a maximum, or hide a wrong sign.
    undo = slopes.stable and not slopes.noisy and slopes.images.any()
    # Coordinates are measured in their secants' widths. A gain that does not undo the slopes
    # must stay symmetric, so it scales the equations alike.
    widths, rows = slopes.widths, 1.0 if undo else slopes.widths
    samples, pushes = slopes.samples * widths[:, None] * rows, observations * rows / trust
    matrix = samples.mean(axis=0).T
    units = np.maximum(np.abs(matrix).max(axis=1), np.abs(pushes.mean(axis=0)))
    units = np.where((units > 0) & undo, units, units.max())
    left, values, right = _limited(-matrix / units[:, None], pushes / units)
    noise = standard_error((samples / units).reshape(len(samples), -1))
    values = np.maximum(values, noise / len(values) ** 0.5)
    gain = (right.T / values) @ (left.T if undo else right)
    gain = np.round(gain * _GRAIN) / _GRAIN / [rounded(unit) for unit in units]
    return np.asarray(widths[:, None] * gain * rows)


def _limited(matrix: Floats, pushes: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular value decomposition, with each value at least the mean push along it."""
    left, values, right = np.linalg.svd(matrix)
    least = _LEVEL * max(values[0], norm(pushes.mean(axis=0)))
    level = values <= least
    # With no slope to pair them, a push must lead its own way, as it does without a gain.
    towards, _, away = np.linalg.svd(left[:, level].T @ right[level].T)
    left[:, level] = left[:, level] @ towards @ away
    along = pushes @ left
    logs = np.log(np.maximum(values, least))
    near_ties = np.exp(-(np.subtract.outer(logs, logs) ** 2))
    limited = np.maximum(values, np.sqrt(near_ties @ along.mean(axis=0) ** 2))
    doubt = standard_error(along[:, level])
    if norm(along[:, level].mean(axis=0)) <= max(least, _CLEAR_PUSH * doubt):
        limited[level] = np.inf  # On a line of roots, any gain would only spread the noise.
    return left, limited, right
