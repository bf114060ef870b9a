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

from rootmesh.agents.rows import Links, Scaler, put_rows, take_rows, weighted_sums
from rootmesh.arrays import Bools, Floats, Ints

_REPAYMENT = 0.1
NEVER = -1
"""The truncation number of a link on which nothing has been heard."""


class Post(NamedTuple):
    """The messages of one slot on some links. Sums and weights cover the slots before it."""

    values: Floats
    sums: Floats
    weights: Floats
    levels: Ints

    def only(self, rows: Links) -> "Post":
        values, sums = take_rows(self.values, rows), take_rows(self.sums, rows)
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
        self._reset, self._scaler = reset, Scaler(links)
        self.sums = np.zeros((links, width))
        self.weights = np.zeros(links)
        self.levels = np.zeros(links, np.int64)

    def post(self, links: Links, values: Floats, levels: Ints) -> Post:
        """The slot's messages. They share the accounts' memory, and hold until `count`."""
        risen = levels != self.levels[links]
        if risen.any():
            self.sums[np.arange(len(self.sums))[links][risen]] = 0
            self.levels[links] = levels
        return Post(values, take_rows(self.sums, links), self.weights[links], levels)

    def count(self, links: Links, weights: Floats, values: Floats) -> None:
        self.weights[links] += weights
        self._scaler.add(self.sums, links, weights, _from_reset(values, self._reset))


class Incoming:
    """The receivers' accounts, a row per link."""

    SAVED = ("last", "levels", "slots", "counted", "weights", "debts", "agent_levels")

    def __init__(self, receivers: Ints, agents: int, last: Floats, reset: Floats | None) -> None:
        links = len(receivers)
        self._receivers = receivers
        self._reset, self._scaler = reset, Scaler(links)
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
        self._even_at = np.full(links, NEVER)
        """Where a link's last message was mixed in time, its truncation number. The next message
        with that number can show no debt."""
        self._all_heard = False
        self._indebted: bool | None = None

    def hear(self, links: Ints, post: Post, rows: Ints, slot: int, late: bool) -> None:
        """Take in these rows of the messages sent in `slot`, one for each of `links`."""
        if late:
            newer = np.flatnonzero(self.slots[links] < slot)
            links, rows = links[newer], rows[newer]
        put_rows(self.last, links, post.values.take(rows, axis=0))
        self.levels[links] = levels = post.levels[rows]
        self.slots[links] = slot
        uneven = np.flatnonzero(self._even_at[links] != levels)
        if len(uneven):
            self._book(links[uneven], post.only(rows[uneven]), late)

    def _book(self, links: Ints, post: Post, late: bool) -> None:
        """Add what the messages show to be owed to the debts."""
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
        owed = self.counted.take(links, axis=0)
        np.subtract(due, owed, out=owed)
        if owed.any():
            owed += self.debts.take(links, axis=0)
            put_rows(self.debts, links, owed)
            put_rows(self.counted, links, due)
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

    def use(self, slot: int, links: Links, weights: Floats, current: Bools | None) -> None:
        """Count this slot's mix. Links that are not `current` stood at the reset point."""
        self.weights[links] += weights
        even = self.slots[links] == slot
        if current is not None:
            weights, even = weights * current, even & current
        self._even_at[links] = np.where(even, self.levels[links], NEVER)
        used = _from_reset(take_rows(self.last, links), self._reset)
        self._scaler.add(self.counted, links, weights, used)

    def repay(self, mixed: Floats) -> None:
        """Add an instalment of the debts to each agent's mix."""
        if self._indebted is None:
            self._indebted = bool(self.debts.any())
        if self._indebted:
            weighted_sums(self._instalments, self.debts, mixed)
            self.debts *= 1 - _REPAYMENT
