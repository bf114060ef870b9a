"""Where the agents stand, from sums that the blocks report."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.agents.rows import applied
from rootmesh.arrays import Floats, Ints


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
    def silent(self) -> Ints:
        """The agents, present or not, that have long been without a reading."""
        return np.concatenate([summary["silent"] for summary in self.summaries])

    @property
    def longest_gap(self) -> int:
        """In slots, among the other agents."""
        return int(max(summary["gap"] for summary in self.summaries))

    @property
    def reach(self) -> float:
        """A bound on the norm of any agent's estimate."""
        return norm(self.centre) + self.disagreement


def distances_from(point: Floats) -> Inquiry[tuple[float, float]]:
    """The present agents' greatest distance from `point`, and the sum of the squares."""
    answers = yield Ask("spread", {"point": point})
    greatest = np.max([answer["greatest"] for answer in answers])
    return math.sqrt(greatest), sum(answer["total"] for answer in answers)


class Deviations(NamedTuple):
    """The greatest among the present agents."""

    distance: float
    coordinates: Floats
    equations: Floats


def deviations_from(point: Floats, jacobian: Floats | None = None) -> Inquiry[Deviations]:
    answers = yield Ask("deviations", {"point": point, "jacobian": jacobian})
    squares, coordinates, equations = (
        np.max([answer[key] for answer in answers], axis=0)
        for key in ("squares", "coordinates", "equations")
    )
    return Deviations(math.sqrt(squares), coordinates, equations)


def deviations(rows: Floats, point: Floats, jacobian: Floats | None) -> Record:
    """A block's answer to `deviations_from`."""
    offsets = rows - point
    return {
        "squares": float(squared_distances(rows, point).max(initial=0)),
        "coordinates": np.abs(offsets).max(axis=0, initial=0),
        "equations": 0.0
        if jacobian is None
        else np.abs(applied(jacobian, offsets)).max(axis=0, initial=0),
    }


def squared_distances(rows: Floats, point: Floats) -> Floats:
    offsets = rows - point
    squares: Floats = np.einsum("ij,ij->i", offsets, offsets)
    return squares


def norm(vector: Floats) -> float:
    with np.errstate(over="ignore"):
        return float(np.linalg.norm(vector))
