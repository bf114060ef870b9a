"""How each incoming link has fared, so that silent ones can be retired and restored."""

import numpy as np

from rootmesh.core.orders import Record
from rootmesh.core.rows import Links
from rootmesh.topologies.arrays import Ints

PICTURED_AGENTS = 500
"""Counts for each link of a larger network would not fit a picture."""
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

    def report(self, slot: int, patience: int, retired: Ints, counted: bool) -> Record:
        """Which links are silent, which retired ones spoke lately, and how many messages of this
        epoch were lost or are still on their way."""
        lately = slot - self.heard_in < patience
        unanswered = self.expected - self.expected_when_heard
        spoke = self.keys[lately & (self.arrived > 0)] if len(retired) else retired
        counts = {"keys": self.keys, "expected": self.expected, "arrived": self.arrived}
        return {
            "silent": self.keys.compress(~lately & (unanswered >= _UNANSWERED)),
            "heard": np.intersect1d(spoke, retired, True),
            "unheard": int(self.expected.sum() - self.arrived.sum() - self.unheard_before),
            "counts": counts if counted else None,
        }
