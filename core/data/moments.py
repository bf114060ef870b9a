"""Counts, means and spreads of columns: for each agent, and then pooled."""

from typing import NamedTuple

import numpy as np

from rootmesh.topologies.arrays import Bools, Floats


class Moments(NamedTuple):
    """Each has a row for each agent, until they are pooled."""

    counts: Floats
    means: Floats
    squares: Floats
    """Sums of squared distances from the mean."""
    minima: Floats
    maxima: Floats


NO_VALUES = np.array([0, 0, 0, np.inf, -np.inf])[:, None, None]
"""The moments of an agent without rows."""


@np.errstate(over="ignore", invalid="ignore")
def measure(rising: Floats, chosen: Bools) -> Moments:
    """The moments of the chosen values along the last axis. The middle one must be chosen."""
    # Measured from one of the values, a large offset costs no digits and a constant is exact.
    middle, counts = rising[..., rising.shape[-1] // 2], chosen.sum(axis=-1)
    shifted = rising - middle[..., None]
    centres = shifted.sum(axis=-1, where=chosen) / counts
    squares = ((shifted - centres[..., None]) ** 2).sum(axis=-1, where=chosen)
    minima = rising.min(axis=-1, where=chosen, initial=np.inf)
    maxima = rising.max(axis=-1, where=chosen, initial=-np.inf)
    return Moments(counts, middle + centres, squares, minima, maxima)


@np.errstate(over="ignore", invalid="ignore")
def combine(agents: Moments) -> Moments:
    """The moments of all rows together. Every column must have some."""
    counts = agents.counts.sum(axis=0)
    anchor = agents.means[np.argmax(agents.counts[:, 0])]
    shifted = np.where(agents.counts > 0, agents.means - anchor, 0.0)
    centre = (agents.counts * shifted).sum(axis=0) / counts
    squares = (agents.squares + agents.counts * (shifted - centre) ** 2).sum(axis=0)
    minima, maxima = agents.minima.min(axis=0), agents.maxima.max(axis=0)
    return Moments(counts, anchor + centre, squares, minima, maxima)
