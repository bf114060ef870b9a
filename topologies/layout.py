"""A network as a file describes it: named agents and their links, but no weights yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rootmesh.arrays import Floats, Ints


def _no_links() -> Ints:
    return np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Layout:
    names: Sequence[str]
    senders: Ints = field(default_factory=_no_links)
    receivers: Ints = field(default_factory=_no_links)
    directed: bool = False
    values: Floats = field(default_factory=lambda: np.empty(0))
    """Each link's time or delivery probability, for the kinds that have one."""
    positions: Floats | None = None

    def among(self, names: Sequence[str]) -> "Layout":
        """The layout of just these agents, numbered in this order."""
        old_number = {name: number for number, name in enumerate(self.names)}
        chosen = np.array([old_number[name] for name in names], dtype=np.int64)
        new_number = np.full(len(self.names), -1)
        new_number[chosen] = np.arange(len(names))
        senders, receivers = new_number[self.senders], new_number[self.receivers]
        kept = (senders >= 0) & (receivers >= 0) & (senders != receivers)
        return Layout(
            names,
            senders[kept],
            receivers[kept],
            self.directed,
            self.values[kept] if len(self.values) else self.values,
            None if self.positions is None else self.positions[chosen],
        )
