"""The simulator: one block holds every agent, and orders are calls."""

from typing import Any

import numpy as np

from rootmesh.agents.block import Block, Position
from rootmesh.agents.orders import Reply, Window
from rootmesh.control.conductor import Conductor, Snapshot, Watch
from rootmesh.control.result import Result
from rootmesh.queries.base import Order


def simulate(conductor: Conductor, watch: Watch | None = None) -> Result:
    """Run a conductor that has one rank. `watch` is called after each window."""
    block = Block(conductor.scenario, conductor.network.names, conductor.ranks, 0)
    orders = conductor.conduct({0: Position()})
    order = next(orders)
    while True:
        answer = _carry_out(block, order)
        try:
            finished, order = order, orders.send([answer])
        except StopIteration as end:
            result: Result = end.value
            return result
        if watch is not None and isinstance(finished, Window):
            watch(Snapshot(conductor))


@np.errstate(all="ignore")
def _carry_out(block: Block, order: Order[Any]) -> Reply:
    if not isinstance(order, Window):
        return block.obey(order)
    block.open(order)
    while block.running:
        block.publish()
        block.advance()
    return block.report()
