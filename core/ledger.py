"""Accounts that keep mixing unbiased when messages are lost or late.

For each link the sender keeps the running sum of what the receiver should have mixed, and sends it
with every value. A receiver that hears nothing mixes the last value that it heard, and keeps the
sum of what it did mix. When a message arrives, the difference is a debt, which the receiver works
off a tenth at a time. So nothing is lost in the long run, no reverse link is needed, and on a link
that never fails the debt is exactly zero.

Sums count from the reset point, and start afresh when a truncation number rises.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rootmesh.topologies.arrays import Bools, Floats, Ints

_REPAYMENT = 0.1
NEVER = -1
"""The truncation number of a link on which nothing has been heard."""

Links = Ints | slice


class Post(NamedTuple):
    """The messages of one slot on some links. Sums and weights cover the slots before it."""

    values: Floats
    sums: Floats
    weights: Floats
    levels: Ints

    def only(self, rows: Links) -> "Post":
        if isinstance(rows, slice):
            return Post(self.values[rows], self.sums[rows], self.weights[rows], self.levels[rows])
        values, sums = self.values.take(rows, axis=0), self.sums.take(rows, axis=0)
        return Post(values, sums, self.weights[rows], self.levels[rows])

    def as_rows(self) -> Floats:
        columns = (self.values, self.sums, self.weights[:, None], self.levels[:, None])
        return np.concatenate(columns, axis=1)

    @staticmethod
    def from_rows(rows: Floats) -> "Post":
        width = rows.shape[1] // 2 - 1
        return Post(rows[:, :width], rows[:, width:-2], rows[:, -2], rows[:, -1].astype(np.int64))


def row_width(message_width: int) -> int:
    """The floats that cross a link in one slot."""
    return 2 * message_width + 2


def _from_reset(values: Floats, reset: Floats | None) -> Floats:
    return values if reset is None else values - reset


class Outgoing:
    """The senders' accounts, a row per link."""

    SAVED = ("sums", "weights", "levels")

    def __init__(self, links: int, width: int, reset: Floats | None) -> None:
        self._reset = reset
        self.sums = np.zeros((links, width))
        self.weights = np.zeros(links)
        self.levels = np.zeros(links, np.int64)

    def send(self, links: Links, weights: Floats, values: Floats, levels: Ints) -> Post:
        risen = levels != self.levels[links]
        if risen.any():
            self.sums[np.arange(len(self.sums))[links][risen]] = 0
            self.levels[links] = levels
        post = Post(values, self.sums[links], self.weights[links], levels)
        sums = weights[:, None] * _from_reset(values, self._reset)
        sums += post.sums
        if isinstance(links, slice):
            # The post keeps the old arrays, so neither is copied.
            self.sums, self.weights = sums, post.weights + weights
        else:
            self.sums[links] = sums
            self.weights[links] += weights
        return post


class Incoming:
    """The receivers' accounts, a row per link."""

    SAVED = ("last", "levels", "slots", "counted", "weights", "debts", "agent_levels")

    def __init__(self, receivers: Ints, agents: int, last: Floats, reset: Floats | None) -> None:
        links = len(receivers)
        self._receivers = receivers
        self._reset = reset
        self._instalments = csr_array(
            (np.full(links, _REPAYMENT), (receivers, np.arange(links))), shape=(agents, links)
        )
        self.last = last
        self.levels = np.full(links, NEVER)
        self.slots = np.zeros(links, np.int64)
        self.counted = np.zeros_like(last)
        """What was mixed, or is already booked as a debt."""
        self.weights = np.zeros(links)
        self.debts = np.zeros_like(last)
        self.agent_levels = np.zeros(agents, np.int64)
        self._all_heard = False
        self._indebted: bool | None = None

    def hear(self, links: Ints, post: Post, slot: int, late: bool) -> None:
        """Take in the messages sent in `slot`, and book what they show to be owed."""
        if late:
            newer = np.flatnonzero(self.slots[links] < slot)
            links, post = links[newer], post.only(newer)
        self.last[links] = post.values
        self.levels[links] = post.levels
        self.slots[links] = slot
        due = post.sums
        if late:
            # The slots since then are not reported yet: value them at the newest estimate.
            unreported = self.weights[links] - post.weights
            due = due + unreported[:, None] * _from_reset(post.values, self._reset)
        receivers = self._receivers[links]
        lead = post.levels - self.agent_levels[receivers]
        if lead.any():
            ahead = lead > 0
            if ahead.any():
                levels = self.agent_levels.copy()
                np.maximum.at(levels, receivers[ahead], post.levels[ahead])
                self.rise_to(levels)
            current = post.levels == self.agent_levels[receivers]
            links, due = links[current], due[current]
        owed = due - self.counted.take(links, axis=0)
        if owed.any():
            owed += self.debts.take(links, axis=0)
            self.debts[links] = owed
            self.counted[links] = due
            self._indebted = True

    def rise_to(self, levels: Ints) -> None:
        """Void the accounts of the agents whose truncation number is now higher."""
        risen = levels > self.agent_levels
        if risen.any():
            voided = risen[self._receivers]
            self.counted[voided] = self.debts[voided] = 0
            self.agent_levels = np.maximum(self.agent_levels, levels)

    def stand_in(self, values: Floats, levels: Ints) -> Ints:
        """Put a receiver's own value on links never heard; give each link's truncation number."""
        if self._all_heard:
            return self.levels
        unheard = np.flatnonzero(self.levels == NEVER)
        self._all_heard = not len(unheard)
        receivers = self._receivers[unheard]
        self.last[unheard] = values[receivers]
        heard_levels = self.levels.copy()
        heard_levels[unheard] = levels[receivers]
        return heard_levels

    def use(self, links: Links, weights: Floats, current: Bools | None) -> None:
        """Count this slot's mix. Links that are not `current` stood at the reset point."""
        self.weights[links] += weights
        if current is not None:
            weights = weights * current
        self.counted[links] += weights[:, None] * _from_reset(self.last[links], self._reset)

    def instalment(self) -> Floats | None:
        """What each agent adds to this slot's mix, if anything was ever owed."""
        if self._indebted is None:
            self._indebted = bool(self.debts.any())
        if not self._indebted:
            return None
        payment: Floats = self._instalments @ self.debts
        self.debts *= 1 - _REPAYMENT
        return payment
