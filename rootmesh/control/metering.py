"""Counting the bytes of numbers between the coordinator and the nodes.

They are counted as though each agent had a node of its own, as the agents' messages are. So the
count does not depend on how a run is packed into processes.
"""

from typing import Any

import numpy as np
from msgspec import Struct, structs

from rootmesh.agents.orders import Rewire, Summarize, Summary, Window
from rootmesh.queries.base import Order
from rootmesh.queries.estimates import Spread


def exchanged(order: Order[Any], answers: list[Any], present: int, paced: bool) -> int:
    match order:
        case Rewire():
            shared = size((order.absent, order.joining, order.centre))
            return present * shared + 2 * size((order.weights, order.delivery))
        case Window(steering=steering):
            each = size((order.phases, steering.steps, steering.perturbations, steering.averaging))
            # Without a period, the number of windows between two reviews depends on timing.
            if order.then is not None or paced:
                each += size((steering.gain, steering.directions))
            summary = answers[0].summary
            return present * (each + (_review(summary) if summary else 0))
        case Summarize():
            return present * _review(answers[0])
        case Spread():  # The mean of a node with one agent already tells.
            return 0
    back = size(answers) if order.lists_agents else present * max(map(size, answers))
    return present * size(order) + back


def _review(summary: Summary) -> int:
    """Its counts for each link are left out, as they are only for pictures."""
    return size(summary.total) + 8 * len(summary.__struct_fields__)


def size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return 8 * value.size
    if isinstance(value, Struct):
        return size(structs.astuple(value))
    if isinstance(value, list | tuple):
        return sum(map(size, value))
    return 8 * isinstance(value, int | float | np.generic)
