"""Queries about the agents' estimates, which any problem may ask."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from rootmesh.arrays import Floats, applied
from rootmesh.queries.base import Greatest, HasAgents, Listed, Query


class HasEstimates(HasAgents, Protocol):
    def estimates(self) -> Floats:
        """Those of the present agents."""


class Apart(NamedTuple):
    distance: Floats
    coordinates: Floats
    equations: Floats


class Deviations(Greatest[HasEstimates, Apart], frozen=True):
    """How far any agent is from a point: in all, in each coordinate, and times a Jacobian."""

    point: Floats
    jacobian: Floats | None = None

    def terms(self, local: HasEstimates) -> Apart:
        offsets = local.estimates() - self.point
        equations = offsets[:, :0] if self.jacobian is None else applied(self.jacobian, offsets)
        return Apart(np.sqrt(squares(offsets)), np.abs(offsets), np.abs(equations))


class Spread(Query[HasEstimates, tuple[float, float], tuple[float, float]], frozen=True):
    """The agents' greatest distance from a point, and the sum of the squares, in one round trip."""

    point: Floats

    def answer(self, local: HasEstimates) -> tuple[float, float]:
        each = squares(local.estimates() - self.point)
        return math.sqrt(each.max(initial=0)), float(each.sum())

    def combine(self, answers: list[tuple[float, float]]) -> tuple[float, float]:
        greatest, totals = zip(*answers, strict=True)
        return float(np.max(greatest)), sum(totals)


class Estimates(Listed[HasEstimates, Floats], frozen=True):
    def answer(self, local: HasEstimates) -> Floats:
        return local.estimates()


def squares(offsets: Floats) -> Floats:
    lengths: Floats = np.einsum("ij,ij->i", offsets, offsets)
    return lengths
