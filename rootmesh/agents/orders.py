"""What the conductor of a run tells the blocks of agents.

A run is a series of orders. Each goes to every present block, and the next follows when all have
answered. The simulator passes them by call and the daemons over sockets, so both do the same sums.
An order that is given twice has the effect of one.
"""

from collections.abc import Generator
from typing import Any, TypeVar

from msgspec import Struct, structs

from rootmesh.arrays import Floats, Ints
from rootmesh.topologies.weights import Weights

LONGEST_WINDOW = 100
"""Slots. No block is ever further ahead of another."""

Record = dict[str, Any]
"""Plain values and NumPy arrays by name: all that can cross a socket or go in a checkpoint."""


class Ask(Struct, frozen=True, tag=True):
    """A question that a block answers from its own agents, without its neighbours."""

    topic: str
    arguments: Record = {}


class Rewire(Struct, frozen=True, tag=True):
    """The matrices to use from now on. A new epoch clears all that is in flight on the links."""

    epoch: int
    slot: int
    """The last slot before the epoch."""
    weights: Weights
    delivery: Floats | None
    """The measured share of messages that each link of `weights` delivers."""
    absent: Ints
    joining: Ints
    """Agents that come back, and start from `centre` with truncation number `level`."""
    centre: Floats
    level: int
    mixing: float
    """The share of W(k) in use: agents mix with (1 − mixing) I + mixing W(k)."""
    accounts: bool
    """Whether links keep accounts of what they lose."""

    def for_span(self, span: range) -> "Rewire":
        """The order with only the links that a block of these agents needs."""
        weights = self.weights.touching(span)
        delivery = self.delivery
        if delivery is not None:
            delivery = delivery[self.weights.keys().searchsorted(weights.keys())]
        return structs.replace(self, weights=weights, delivery=delivery)


class Steering(Struct, frozen=True):
    """The settings, common to all agents, for the slots of one window."""

    steps: Floats
    """γ(k) for each slot."""
    perturbations: Floats
    """α(k) for each slot."""
    averaging: Floats | None
    """The weight of each slot's iterate in the reported estimate; None reports the last one."""
    gain: Floats | None
    """A matrix, or a factor per coordinate, that observations are multiplied by."""
    first_bound: float
    bound_growth: float
    tuned_level: int | None
    """With an automatic step, bounds count from this truncation number, and each truncation
    beyond it halves the step."""
    centred: bool = False
    """Whether bounds are distances from the reset point, and not from the origin."""
    directions: Floats | None = None
    """A matrix, or a factor per coordinate, that a cost's perturbations are multiplied by."""


class Window(Struct, frozen=True, tag=True):
    """A tick: it grants the slots from `first` on, and says which matrix each one uses."""

    first: int
    phases: Ints
    steering: Steering
    then: Ask | None = None
    """A question to answer after the last slot, which saves a round trip."""

    @property
    def last(self) -> int:
        return self.first + len(self.phases) - 1


class Packet(Struct, frozen=True):
    """All that one block's agents send to another block's in one slot."""

    rank: int
    """The sending block."""
    epoch: int
    slot: int
    phase: int
    level: int | None
    """The truncation number of every row, or None if each row ends with its own."""
    rows: Floats
    """A row for each link of that phase between the two blocks, or none from a diverged block."""


Order = Ask | Rewire | Window

_T = TypeVar("_T")
Inquiry = Generator[Order, list[Record], _T]
"""Code that yields orders, is sent the blocks' answers in rank order, and returns its finding."""
