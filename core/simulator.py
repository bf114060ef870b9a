"""The simulator: one block holds every agent, and orders are calls."""

import numpy as np

from rootmesh.core.block import Block, Position
from rootmesh.core.conductor import Conductor
from rootmesh.core.orders import Order, Record, Window
from rootmesh.core.result import Result
from rootmesh.core.snapshot import Snapshot, Watch


def simulate(conductor: Conductor, watch: Watch | None = None) -> Result:
    """Run a conductor that has one seat. `watch` is called after each window."""
    block = Block(conductor.scenario, conductor.network.names, conductor.seats, 0)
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
def _carry_out(block: Block, order: Order) -> Record:
    if not isinstance(order, Window):
        return block.obey(order)
    block.open(order)
    while block.running:
        block.publish()
        block.advance()
    return block.report()
