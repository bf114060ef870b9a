"""The network's mean function at chosen points, from sums that the blocks report."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rootmesh.arrays import Floats, Ints
from rootmesh.problems.root.queries import Probe
from rootmesh.queries.base import Inquiry, Sum, ask

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Prober:
    slot: int
    present: int
    differences: Floats | None = None
    """For a cost, half the width of the difference along each axis that gives its gradient."""
    extrapolated: bool = False
    """Whether differences twice as wide are used too, to take out the bias of wide ones."""

    def mean(self, query: Sum[Any, Floats], repeats: int = 1) -> Inquiry[Floats]:
        return (yield from ask(query)) / (repeats * self.present)

    def means(
        self, points: Floats, groups: int, repeats: int = 1, first: int = 0
    ) -> Inquiry[Floats]:
        """The mean observation at each point, for each group: shape (groups, points, dimension)."""
        probe = partial(Probe, self.slot, np.atleast_2d(points), calls(groups, repeats, first))
        narrow = yield from self.mean(probe(self.differences), repeats)
        if self.differences is None or not self.extrapolated:
            return narrow
        wide = yield from self.mean(probe(2 * self.differences), repeats)
        return (4 * narrow - wide) / 3

    def secants(
        self, centre: Floats, offsets: Floats, groups: int, repeats: int = 1
    ) -> Inquiry[tuple[Floats, Floats]]:
        """The odd and the even part of the function's change over each offset and its opposite."""
        points = np.vstack([centre, centre + offsets, centre - offsets])
        return odd_and_even((yield from self.means(points, groups, repeats)))


def odd_and_even(values: Floats) -> tuple[Floats, Floats]:
    """From each group's values at the centre, then at some offsets, then at their opposites."""
    ahead, behind = np.split(values[:, 1:], 2, axis=1)
    return (ahead - behind) / 2, (ahead + behind) / 2 - values[:, :1]


def calls(groups: int, repeats: int = 1, first: int = 0) -> Ints:
    """The numbers of the calls that each group makes. A number fixes the call's random numbers."""
    return first + np.arange(groups * repeats).reshape(groups, repeats)


def standard_error(samples: Floats) -> Floats:
    """Of the mean over the first axis."""
    return np.asarray(samples.std(axis=0, ddof=1) / np.sqrt(len(samples)))


def significant(samples: Floats, errors: float = 2.0) -> Floats:
    """The size of the mean over the first axis, less that many standard errors."""
    return np.asarray(
        np.maximum(np.abs(samples.mean(axis=0)) - errors * standard_error(samples), 0)
    )
