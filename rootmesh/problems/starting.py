"""Where agents start, and the point x* that truncations pull them back to."""

from typing import Any

import numpy as np

from rootmesh.agents.orders import Record
from rootmesh.arrays import Floats
from rootmesh.errors import InputError
from rootmesh.schema.scenario import Scenario


def reset_point(scenario: Scenario, facts: Record) -> Floats:
    dimension = facts["dimension"]
    if scenario.algorithm.reset is None:
        return np.asarray(facts.get("reset", np.zeros(dimension)))
    point = _numbers(scenario.algorithm.reset, "reset").ravel()
    if len(point) != dimension:
        raise InputError(
            f"algorithm.reset has {len(point)} numbers, but an estimate has {dimension}."
        )
    return np.asarray(point + facts.get("nudge", 0))


def start_points(scenario: Scenario, facts: Record, agents: int) -> Floats:
    """A read-only row for each agent."""
    shape = (agents, facts["dimension"])
    if scenario.algorithm.start is None:
        return np.broadcast_to(reset_point(scenario, facts), shape)
    points = _numbers(scenario.algorithm.start, "start")
    if points.size not in (shape[1], agents * shape[1]) or (
        points.size != shape[1] and len(points) != agents
    ):
        raise InputError(
            f"algorithm.start must be one vector of {shape[1]} numbers, or one for each of the "
            f"{agents} agents. Its shape is {points.shape}."
        )
    return np.broadcast_to(points.reshape(-1, shape[1]) + facts.get("nudge", 0), shape)


def _numbers(value: Any, key: str) -> Floats:
    try:
        numbers = np.atleast_1d(np.asarray(value, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"algorithm.{key} must hold numbers, in rows of one length.") from error
    if not np.isfinite(numbers).all():
        raise InputError(f"algorithm.{key} must hold finite numbers.")
    return numbers
