"""Counting the bytes of numbers between the coordinator and the nodes.

They are counted as though each agent had a node of its own, as the agents' messages are. So the
count does not depend on how a run is packed into processes.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from rootmesh.agents.orders import Ask, Order, Record, Rewire, Window

_BY_AGENT = {"estimates", "census", "moments", "account", "row sums"}
"""Answers with a part for each agent. Any other is one sum, whatever the size of the block."""
_REVIEW_NUMBERS = 8


def exchanged(
    order: Order, answers: Sequence[Record], present: int, dimension: int, paced: bool
) -> int:
    if isinstance(order, Rewire):
        shared = size((order.absent, order.joining, order.centre))
        return present * shared + 2 * size((order.weights, order.delivery))
    if isinstance(order, Window):
        steering = order.steering
        each = size((order.phases, steering.steps, steering.perturbations, steering.averaging))
        # Without a period, the number of windows between two reviews depends on timing.
        if order.then is not None or paced:
            each += size((steering.gain, steering.directions))
        if order.then is not None:
            each += _review(dimension)
        return present * each
    assert isinstance(order, Ask)
    if order.topic == "summary":
        return present * _review(dimension)
    if order.topic == "spread":  # The mean of a node with one agent already tells.
        return 0
    back = size(answers) if order.topic in _BY_AGENT else present * max(map(size, answers))
    return present * size(order.arguments) + back


def _review(dimension: int) -> int:
    return 8 * (2 * dimension + _REVIEW_NUMBERS)


def size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return 8 * value.size
    if isinstance(value, Struct):
        return size(structs.astuple(value))
    if isinstance(value, dict):
        return sum(size(item) for key, item in value.items() if key != "counts_taken")
    if isinstance(value, list | tuple):
        return sum(map(size, value))
    return 8 * isinstance(value, int | float | np.generic)
