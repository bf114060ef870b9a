"""Outliers that are large enough to dominate an answer.

A heavy tail thins out slowly. A fault, or a code such as -9999, lies beyond a wide empty stretch.
Each agent sets such readings apart, and the coordinator sees how much of the variance they carry.
"""

from collections.abc import Sequence

import numpy as np

from rootmesh.arrays import Bools, Floats
from rootmesh.topologies.names import a_few

_LEAST_ROWS = 10
_TAIL = 5
"""At most one reading in this many is an outlier on each side."""
_STRETCH = 3.0
"""The empty stretch, in multiples of the range of the readings before it."""
_LEAST_SHARE = 0.3
"""Outliers that carry less of a column's variance do not dominate it, and are not reported."""
_LONE_DEVIATIONS = 15.0
"""A single reading is an outlier this many standard deviations away from all the others."""


def inliers(rising: Floats) -> Bools:
    """Which of these values, sorted along the last axis, are not far apart from the rest."""
    return (rising >= -_last_inlier(-rising[..., ::-1])) & (rising <= _last_inlier(rising))


@np.errstate(over="ignore")
def _last_inlier(rising: Floats) -> Floats:
    tail = rising.shape[-1] // _TAIL if rising.shape[-1] >= _LEAST_ROWS else 0
    upper = rising[..., -tail - 1 :]
    reach = upper[..., :-1] - rising[..., tail, None]
    apart = (np.diff(upper) > _STRETCH * reach) & (reach > 0)
    return np.asarray(upper[..., :-1].min(axis=-1, keepdims=True, where=apart, initial=np.inf))


def outlier_notes(
    every: Floats, pooled: Floats, rest: Floats, columns: Sequence[str], names: Sequence[str]
) -> list[str]:
    """From the moments of each agent, of all rows pooled, and of the pooled inliers."""
    notes = []
    for column, title in enumerate(columns):
        count, mean, squares, _, _ = pooled[:, column]
        if count < _LEAST_ROWS or squares == 0:
            continue
        held = np.flatnonzero(every[0, :, column])
        _, _, _, low, high = every[:, held, column]
        extremes = np.where(high - mean > mean - low, high, low)
        distances = np.abs(extremes - mean)

        _, _, inlier_squares, floor, ceiling = rest[:, column]
        beyond = np.maximum(floor - extremes, extremes - ceiling) > ceiling - floor
        share = 1 - inlier_squares / squares
        if share < _LEAST_SHARE or not beyond.any():
            # An agent with few rows cannot tell by itself, but one reading can stand out from all.
            shares = distances**2 * count / (count - 1) / squares
            outlying = shares * count > _LONE_DEVIATIONS**2 * (1 - shares)
            beyond = outlying & (shares > _LEAST_SHARE)
            share = shares[beyond].sum()
        if beyond.any():
            worst = np.flatnonzero(beyond)[np.argsort(-distances[beyond], kind="stable")]
            cases = [f"{extremes[i]:g} at agent {names[int(held[i])]}" for i in worst]
            notes.append(
                f"Outliers make up {min(share, 1):.0%} of the variance of {title}: "
                f"{a_few(cases, shown=3)}. If they are faults, remove them or list them in "
                f"`missing`, as in missing = [{float(extremes[worst[0]])!r}]."
            )
    return notes
