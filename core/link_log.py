"""How each incoming link has fared, so that silent ones can be retired and restored."""

import numpy as np

from rootmesh.core.ledger import Links
from rootmesh.core.orders import Record
from rootmesh.topologies.arrays import Ints

_UNANSWERED = 30
"""A link that is seldom used is not silent until this many messages in a row were lost."""


class LinkLog:
    _PER_LINK = ("expected", "arrived", "expected_when_heard", "heard_in")
    SAVED = (*_PER_LINK, "unheard_before")

    def __init__(self, keys: Ints, slot: int, earlier: "LinkLog | None") -> None:
        self.keys = keys
        self.expected = np.zeros(len(keys), np.int64)
        self.arrived = np.zeros(len(keys), np.int64)
        self.expected_when_heard = np.zeros(len(keys), np.int64)
        self.heard_in = np.full(len(keys), slot)
        if earlier is not None:
            _, new, old = np.intersect1d(keys, earlier.keys, True, return_indices=True)
            for name in self._PER_LINK:
                getattr(self, name)[new] = getattr(earlier, name)[old]
        self.unheard_before = np.array(self.expected.sum() - self.arrived.sum())

    def expect(self, links: Links) -> None:
        self.expected[links] += 1

    def hear(self, links: Ints, slot: int) -> None:
        self.arrived[links] += 1
        self.heard_in[links] = slot
        self.expected_when_heard[links] = self.expected[links]

    def silent(self, slot: int, patience: int) -> Ints:
        unanswered = self.expected - self.expected_when_heard
        return self.keys.compress((slot - self.heard_in >= patience) & (unanswered >= _UNANSWERED))

    def heard(self, keys: Ints, slot: int, patience: int) -> Ints:
        """Those of `keys` that spoke lately."""
        if not len(keys):
            return keys
        lately = (slot - self.heard_in < patience) & (self.arrived > 0)
        return np.intersect1d(self.keys[lately], keys, True)

    def unheard(self) -> int:
        """Messages of this epoch that were lost or are still on their way."""
        return int(self.expected.sum() - self.arrived.sum() - self.unheard_before)

    def counts(self) -> Record:
        return {"keys": self.keys, "expected": self.expected, "arrived": self.arrived}
