"""Where the agents stand, from sums that the blocks report."""

import math
from dataclasses import dataclass

import numpy as np

from rootmesh.core.orders import Ask, Inquiry, Record
from rootmesh.topologies.arrays import Floats


@dataclass(frozen=True)
class Review:
    summaries: list[Record]
    present: int
    centre: Floats
    disagreement: float
    """The greatest distance from the centre."""
    spread: float
    """The root mean square distance from it."""

    @property
    def level(self) -> int:
        return int(max(summary["level"] for summary in self.summaries))

    @property
    def levels_agree(self) -> bool:
        return bool(min(summary["lowest_level"] for summary in self.summaries) == self.level)

    @property
    def links(self) -> list[Record]:
        """The blocks' reports on their links. There are none while no link can fail."""
        return [summary["links"] for summary in self.summaries if summary["links"]]

    @property
    def unheard(self) -> int:
        return int(sum(report["unheard"] for report in self.links))

    @property
    def reach(self) -> float:
        """A bound on the norm of any agent's estimate."""
        return norm(self.centre) + self.disagreement


def distances_from(point: Floats) -> Inquiry[tuple[float, float]]:
    """The present agents' greatest distance from `point`, and the sum of the squares."""
    answers = yield Ask("spread", {"point": point})
    greatest = np.max([answer["greatest"] for answer in answers])
    return math.sqrt(greatest), sum(answer["total"] for answer in answers)


def squared_distances(rows: Floats, point: Floats) -> Floats:
    offsets = rows - point
    squares: Floats = np.einsum("ij,ij->i", offsets, offsets)
    return squares


def norm(vector: Floats) -> float:
    with np.errstate(over="ignore"):
        return float(np.linalg.norm(vector))
