"""Counts, means and spreads of columns: for each agent, and then pooled."""

from typing import NamedTuple

import numpy as np

from rootmesh.topologies.arrays import Bools, Floats, Ints


class Moments(NamedTuple):
    """Each has a row for each agent, until they are pooled."""

    counts: Ints
    means: Floats
    squares: Floats
    """Sums of squared distances from the mean."""
    minima: Floats
    maxima: Floats


def measure(rows: Floats, sizes: Ints, chosen: Bools) -> Moments:
    """The moments of the chosen cells, where agent i has the next `sizes[i]` rows."""
    shape = (len(sizes), rows.shape[1])
    result = Moments(
        np.zeros(shape, np.int64),
        np.zeros(shape),
        np.zeros(shape),
        np.full(shape, np.inf),
        np.full(shape, -np.inf),
    )
    owners = np.repeat(np.arange(len(sizes)), sizes)
    for column in range(shape[1]):
        values = rows[chosen[:, column], column]
        counts = np.bincount(owners[chosen[:, column]], minlength=len(sizes))
        held = np.flatnonzero(counts)
        counts = counts[held]
        starts = np.cumsum(counts) - counts
        # From an agent's first value, a large offset costs no digits and a constant is exact.
        with np.errstate(over="ignore", invalid="ignore"):
            shifted = values - np.repeat(values[starts], counts)
            centres = np.add.reduceat(shifted, starts) / counts
            squares = np.add.reduceat((shifted - np.repeat(centres, counts)) ** 2, starts)
        result.counts[held, column] = counts
        result.means[held, column] = values[starts] + centres
        result.squares[held, column] = squares
        result.minima[held, column] = np.minimum.reduceat(values, starts)
        result.maxima[held, column] = np.maximum.reduceat(values, starts)
    return result


def combine(agents: Moments) -> Moments:
    """The moments of all rows together. Every column must have some."""
    counts = agents.counts.sum(axis=0)
    anchor = agents.means[np.argmax(agents.counts[:, 0])]
    with np.errstate(over="ignore", invalid="ignore"):
        shifted = np.where(agents.counts > 0, agents.means - anchor, 0.0)
        centre = (agents.counts * shifted).sum(axis=0) / counts
        squares = (agents.squares + agents.counts * (shifted - centre) ** 2).sum(axis=0)
    minima, maxima = agents.minima.min(axis=0), agents.maxima.max(axis=0)
    return Moments(counts, anchor + centre, squares, minima, maxima)
