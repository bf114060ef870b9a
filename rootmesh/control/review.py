"""Where the agents stand, from sums that the blocks report."""

from dataclasses import dataclass

import numpy as np

from rootmesh.agents.link_log import LinkReport
from rootmesh.agents.orders import Summary
from rootmesh.arrays import Floats, Ints, norm


@dataclass(frozen=True)
class Review:
    summaries: list[Summary]
    present: int
    centre: Floats
    disagreement: float
    """The greatest distance from the centre."""
    spread: float
    """The root mean square distance from it."""

    @property
    def level(self) -> int:
        return max(summary.level for summary in self.summaries)

    @property
    def levels_agree(self) -> bool:
        return min(summary.lowest_level for summary in self.summaries) == self.level

    @property
    def links(self) -> list[LinkReport]:
        """The blocks' reports on their links. There are none while no link can fail."""
        return [summary.links for summary in self.summaries if summary.links]

    @property
    def unheard(self) -> int:
        return sum(report.unheard for report in self.links)

    @property
    def silent(self) -> Ints:
        """The agents, present or not, that have long been without a reading."""
        return np.concatenate([summary.silent for summary in self.summaries])

    @property
    def longest_gap(self) -> int:
        """In slots, among the other agents."""
        return max(summary.gap for summary in self.summaries)

    @property
    def reach(self) -> float:
        """A bound on the norm of any agent's estimate."""
        return norm(self.centre) + self.disagreement
