"""A node's place in one run: its block, and the order that it is carrying out."""

from typing import Any

from rootmesh.agents.block import Block
from rootmesh.agents.orders import Reply, Rewire, Window
from rootmesh.node import memory
from rootmesh.node.actions import Action, Subscribe
from rootmesh.node.exchange import Exchange, Tally
from rootmesh.problems.base import Counts
from rootmesh.queries.base import Order
from rootmesh.schema.scenario import Scenario
from rootmesh.topologies.names import Numbered, a_few
from rootmesh.transport import peer_wire
from rootmesh.transport.effects import Say
from rootmesh.transport.messages import Save, Welcome
from rootmesh.transport.timing import Timing


class Worker:
    def __init__(
        self,
        scenario: Scenario,
        welcome: Welcome,
        own_data: str | None,
        remembered: memory.Memory,
        timing: Timing,
        tally: Tally,
        actions: list[Action],
    ) -> None:
        """This reads the agents' data, which may take long or raise InputError."""
        names = Numbered(welcome.names) if isinstance(welcome.names, int) else welcome.names
        ranks = welcome.spans()
        self.run, self.number = welcome.run, welcome.rank
        self.block = Block(scenario, names, ranks, self.number, own_data)
        self.exchange = Exchange(self.run, self.number, self.block, timing, tally, actions)
        self._memory, self._actions = remembered, actions
        self._order: Order[Any] | None = None
        self.in_window = False
        span = ranks[self.number]
        topics = (peer_wire.topic(self.run, to) for to in (self.number, peer_wire.EVERYONE))
        hosted = f"agent{'s' * (len(span) > 1)} {a_few(names[span.start : span.stop])}"
        remembered.read_blocks(hosted)
        actions += [Subscribe(tuple(topics)), remembered.remember(names[span.start])]
        actions.append(Say(f"Hosting {hosted}."))

    def take(self, order: Order[Any] | None) -> None:
        """Replace the order. A window that is set aside goes on if it is given again."""
        self._order, self.in_window = order, False

    @property
    def ready(self) -> bool:
        return self._order is not None and not self.packets_lacking()

    def packets_lacking(self) -> int:
        """How many must come before there is more to do."""
        idle = self.in_window and not self.block.can_observe_ahead
        return len(self.exchange.awaited) if idle else 0

    def work(self) -> Reply | None:
        """Take one step, and give the answer if that completes the order."""
        order, block = self._order, self.block
        assert order is not None
        if not isinstance(order, Window):
            answer = self._obey(order)
        elif self.in_window and self.exchange.awaited:
            block.observe_ahead()
            return None
        else:
            if self.in_window:
                self.exchange.advance()
            else:
                block.open(order)
                self.exchange.open_window(order.first)
                self.in_window = True
            if block.running:
                self.exchange.publish()
                return None
            answer = block.report()
        self.take(None)
        return answer

    def _obey(self, order: Order[Any]) -> Reply:
        block = self.block
        if isinstance(order, Save):
            if state := block.save():
                store = memory.shelve(
                    order.generation, self.run, self.number, block.position, state
                )
                self._actions.append(store)
            return Reply(None, Counts())
        if not isinstance(order, Rewire):
            return block.obey(order)
        if saved := self._memory.take(self.run, self.number, order.epoch, order.slot):
            block.restore(saved)
        answer = block.obey(order)
        self.exchange.follow_block()
        return answer
