"""The network's mean function at chosen points, from sums that the blocks report."""

from dataclasses import dataclass, field

import numpy as np

from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.arrays import Floats, Ints
from rootmesh.queries import summing

EPSILON = float(np.finfo(float).eps)


@dataclass
class Prober:
    slot: int
    present: int
    differences: Floats | None = None
    """For a cost, half the width of the difference along each axis that gives its gradient."""
    extrapolated: bool = False
    """Whether differences twice as wide are used too, to take out the bias of wide ones."""
    down: set[int] = field(default_factory=set)
    """The agents that gave no reading, and were counted as zero."""

    def ask(self, topic: str, **arguments: object) -> Inquiry[list[Record]]:
        answers = [answer for answer in (yield Ask(topic, arguments)) if "down" in answer]
        self.down.update(*(answer["down"].tolist() for answer in answers))
        return answers

    def mean(self, topic: str, repeats: int = 1, /, **arguments: object) -> Inquiry[Floats]:
        answers = yield from self.ask(topic, **arguments)
        return summing.total([answer["sums"] for answer in answers]) / (repeats * self.present)

    def means(
        self, points: Floats, groups: int, repeats: int = 1, first: int = 0
    ) -> Inquiry[Floats]:
        """The mean observation at each point, for each group: shape (groups, points, dimension)."""
        question = {
            "slot": self.slot,
            "points": np.atleast_2d(points),
            "calls": calls(groups, repeats, first),
        }
        narrow = yield from self.mean("probe", repeats, differences=self.differences, **question)
        if self.differences is None or not self.extrapolated:
            return narrow
        wide = yield from self.mean("probe", repeats, differences=2 * self.differences, **question)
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


def ratio(sizes: Floats, limits: Floats | float) -> Floats:
    """`sizes / limits`, where nothing is within a limit of zero and NaN is beyond any."""
    return np.where(sizes == 0, 0, np.nan_to_num(sizes / limits, nan=np.inf, posinf=np.inf))
