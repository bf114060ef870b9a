"""A block's view of W(k): which values each agent sums, and which links need accounts."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from rootmesh.core.ledger import Links
from rootmesh.topologies.arrays import Floats, Ints
from rootmesh.topologies.weights import Weights

_PLANNED_AHEAD = 16


@dataclass(frozen=True, slots=True)
class Plan:
    """One phase, ready to run."""

    matrix: csr_array
    """Sums rows of the table [own values; last value on each in-link; reset point]. An agent takes
    itself first and then its neighbours by number, so packing cannot change the rounding."""
    out_links: Links
    out_weights: Floats
    out_senders: Ints
    out_rows: dict[int, slice]
    """The rows of this phase's post that go to each seat, this one included."""
    in_links: Links
    in_weights: Floats
    in_links_from: dict[int, Ints]


class Wiring:
    """A link that can fail is *guarded*: it has accounts and a row in the table."""

    def __init__(self, weights: Weights, seats: list[range], seat: int, guard_all: bool) -> None:
        self._weights = weights
        self._span = span = seats[seat]
        self._seat_starts = np.array([block.start for block in seats] + [weights.agents])
        sends = (weights.senders >= span.start) & (weights.senders < span.stop)
        self._receives = (weights.receivers >= span.start) & (weights.receivers < span.stop)
        guarded = (sends != self._receives) | guard_all
        self.out_links = np.flatnonzero(sends & guarded)
        self.in_links = np.flatnonzero(self._receives & guarded)
        self.in_senders = weights.senders[self.in_links]
        self.in_receivers = weights.receivers[self.in_links]
        self.sources = set(np.unique(self._seat_of(self.in_senders)).tolist()) - {seat}
        self._plans: dict[int, Plan] = {}
        for phase in range(min(len(weights.phases), _PLANNED_AHEAD)):
            self.plan(phase)

    def plan(self, phase: int) -> Plan:
        if phase not in self._plans:
            self._plans[phase] = self._make_plan(phase)
        return self._plans[phase]

    def _seat_of(self, agents: Ints) -> Ints:
        return np.searchsorted(self._seat_starts, agents, side="right") - 1

    def _make_plan(self, index: int) -> Plan:
        phase = self._weights.phases[index]
        out_used, out_links = _common(phase.links, self.out_links)
        in_used, in_links = _common(phase.links, self.in_links)
        out_table = phase.links[out_used]
        cuts = np.searchsorted(self._weights.receivers[out_table], self._seat_starts).tolist()
        from_seat = self._seat_of(self.in_senders[in_links])
        return Plan(
            matrix=self._matrix(phase.links, phase.weights, in_used, in_links),
            out_links=_whole_or(out_links, len(self.out_links)),
            out_weights=phase.weights[out_used],
            out_senders=self._weights.senders[out_table] - self._span.start,
            out_rows={seat: slice(a, b) for seat, (a, b) in enumerate(pairwise(cuts)) if a < b},
            in_links=_whole_or(in_links, len(self.in_links)),
            in_weights=phase.weights[in_used],
            in_links_from={s: in_links[from_seat == s] for s in np.unique(from_seat).tolist()},
        )

    def _matrix(self, links: Ints, weights: Floats, in_used: Ints, in_links: Ints) -> csr_array:
        agents = len(self._span)
        columns = self._weights.senders[links] - self._span.start
        columns[in_used] = agents + in_links
        mixed = self._receives[links] & (weights > 0)
        rows = self._weights.receivers[links[mixed]] - self._span.start
        columns, weights = columns[mixed], weights[mixed]
        starts = np.zeros(agents + 1, np.int32)
        np.cumsum(np.bincount(rows, minlength=agents) + 1, out=starts[1:])
        entries = np.empty(starts[-1])
        indices = np.empty(starts[-1], np.int32)
        entries[starts[:-1]] = 1 - np.bincount(rows, weights, agents)
        indices[starts[:-1]] = np.arange(agents)
        places = np.arange(len(rows)) + rows + 1
        entries[places], indices[places] = weights, columns
        table_rows = agents + len(self.in_links) + 1 if len(self.in_links) else agents
        return csr_array((entries, indices, starts), shape=(agents, table_rows))


def _common(used: Ints, guarded: Ints) -> tuple[Ints, Ints]:
    """Where the links that are in both ascending lists stand in each."""
    if not len(guarded):
        return guarded, guarded
    places = np.searchsorted(guarded, used).clip(max=len(guarded) - 1)
    found = np.flatnonzero(guarded[places] == used)
    return found, places[found]


def _whole_or(links: Ints, total: int) -> Links:
    return slice(None) if len(links) == total else links
