"""The mixing step of every algorithm: Σ w_ij(k) x_j, right in the long run on links that fail."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rootmesh.core.ledger import Incoming, Outgoing, Post, row_width
from rootmesh.core.link_log import LinkLog
from rootmesh.core.orders import Parcel, Record, Rewire
from rootmesh.core.wiring import Plan, Wiring
from rootmesh.topologies.arrays import Floats, Ints
from rootmesh.topologies.faults import Fates

_Arrival = tuple[int, Ints, Post]
"""The slot in which messages were sent, their in-links, and the messages."""


class Mixer:
    """One block's links for one epoch. Injected faults act here, at the receiving end."""

    def __init__(
        self,
        order: Rewire,
        wiring: Wiring,
        seat: int,
        span: range,
        reset: Floats,
        fates: Fates | None,
        log: LinkLog,
    ) -> None:
        self.wiring = wiring
        self.log = log
        self._epoch, self._share = order.epoch, order.mixing
        self._phases = len(order.weights.phases)
        self._seat, self._agents = seat, len(span)
        self._reset, self._fates = reset, fates
        links, width = len(wiring.in_links), len(reset)
        self._table = np.zeros((self._agents + links + 1 if links else 0, width))
        self._table[-1:] = reset
        origin = reset if reset.any() else None
        self._out = Outgoing(len(wiring.out_links), width, origin)
        self._receivers = wiring.in_receivers - span.start
        self._in = Incoming(self._receivers, self._agents, self._table[self._agents : -1], origin)
        self._delayed: dict[int, list[_Arrival]] = {}
        self._own_post: Post | None = None
        self._levels_seen: Ints | None = None
        self._common_level: int | None = None

    def publish(self, slot: int, phase: int, values: Floats, levels: Ints) -> dict[int, Parcel]:
        """Post this slot's values, and give the parcels that go to other seats."""
        plan = self.wiring.plan(phase)
        self._own_post = None
        if not plan.out_rows:
            return {}
        senders = plan.out_senders
        post = self._out.send(
            plan.out_links, plan.out_weights, values.take(senders, axis=0), levels[senders]
        )
        if self._seat in plan.out_rows:
            self._own_post = post.only(plan.out_rows[self._seat])
            if len(plan.out_rows) == 1:
                return {}
        rows = post.as_rows()
        if not np.isfinite(rows).all():
            return self.publish_nothing(slot, phase)
        return {
            seat: Parcel(self._seat, self._epoch, slot, phase, rows[part])
            for seat, part in plan.out_rows.items()
            if seat != self._seat
        }

    def publish_nothing(self, slot: int, phase: int) -> dict[int, Parcel]:
        """Empty parcels, so that no neighbour waits for a block that has diverged."""
        empty = Parcel(self._seat, self._epoch, slot, phase, np.empty((0, self._row_width)))
        return {seat: empty for seat in self.wiring.plan(phase).out_rows if seat != self._seat}

    @property
    def _row_width(self) -> int:
        return row_width(len(self._reset))

    def fits(self, parcel: Parcel) -> bool:
        if parcel.epoch != self._epoch or not 0 <= parcel.phase < self._phases:
            return False
        links = self.wiring.plan(parcel.phase).in_links_from.get(parcel.seat)
        if links is None or parcel.seat == self._seat:
            return False
        return parcel.rows.shape in ((len(links), self._row_width), (0, self._row_width))

    def mix(
        self, slot: int, phase: int, values: Floats, levels: Ints, parcels: Iterable[Parcel]
    ) -> tuple[Floats, Ints]:
        """Each agent's weighted sum, and the largest truncation number in its neighbourhood.

        The reset point stands in for every value with a lower truncation number.
        """
        plan = self.wiring.plan(phase)
        if levels is not self._levels_seen:
            self._levels_seen = levels
            self._common_level = int(levels[0]) if levels.min() == levels.max() else None
            self._in.rise_to(levels)
        if len(self._table):
            self.log.expect(plan.in_links)
            self._receive(slot, plan, parcels)
            mixed, highest = self._mix_guarded(plan, values, levels)
        elif self._common_level is not None:
            mixed, highest = plan.matrix @ values, levels
        else:
            table = np.concatenate([values, self._reset[None]])
            mixed, highest = _mix_unequal(plan.matrix, table, levels, levels)
        if self._share < 1:
            own = np.where((levels < highest)[:, None], self._reset, values)
            mixed = own + self._share * (mixed - own)
        return mixed, highest

    def _mix_guarded(self, plan: Plan, values: Floats, levels: Ints) -> tuple[Floats, Ints]:
        self._table[: self._agents] = values
        heard = self._in.stand_in(values, levels)
        if self._common_level is not None and not (heard != self._common_level).any():
            mixed, highest, current = plan.matrix @ self._table, levels, None
        else:
            table_levels = np.concatenate([levels, heard])
            floor = self._in.agent_levels
            mixed, highest = _mix_unequal(plan.matrix, self._table, table_levels, floor)
            current = (heard == highest[self._receivers])[plan.in_links]
        self._in.use(plan.in_links, plan.in_weights, current)
        if (instalment := self._in.instalment()) is not None:
            mixed += instalment
        return mixed, highest

    def _receive(self, slot: int, plan: Plan, parcels: Iterable[Parcel]) -> None:
        arrivals = self._delayed.pop(slot, [])
        posted: list[_Arrival] = []
        if self._own_post is not None:
            posted.append((slot, plan.in_links_from[self._seat], self._own_post))
        by_slot: dict[int, list[Parcel]] = {}
        for parcel in parcels:
            if len(parcel.rows):
                by_slot.setdefault(parcel.slot, []).append(parcel)
        for sent, group in by_slot.items():
            links = [self.wiring.plan(p.phase).in_links_from[p.seat] for p in group]
            rows = np.concatenate([parcel.rows for parcel in group])
            posted.append((sent, np.concatenate(links), Post.from_rows(rows)))
        for arrival in posted:
            arrivals += self._inject_faults(slot, arrival)
        for sent, links_heard, post in sorted(arrivals, key=lambda arrival: arrival[0]):
            self.log.hear(links_heard, slot)
            self._in.hear(links_heard, post, sent, late=sent < slot)

    def _inject_faults(self, slot: int, arrival: _Arrival) -> list[_Arrival]:
        """Drop what the scenario loses, hold what it delays, and give what is due now."""
        sent, links, post = arrival
        if self._fates is None or (delays := self._fates.delays(sent)) is None:
            return [arrival]
        delays = delays[links]
        due_now = []
        for delay in np.flatnonzero(np.bincount(delays + 1)[1:]).tolist():
            rows = np.flatnonzero(delays == delay)
            part = (sent, links[rows], post.only(rows))
            if sent + delay <= slot:
                due_now.append(part)
            else:
                self._delayed.setdefault(sent + delay, []).append(part)
        return due_now

    def _saved_parts(self) -> dict[str, Any]:
        return {"out": self._out, "in": self._in, "log": self.log}

    def save(self) -> Record:
        saved: Record = {
            label: {name: getattr(part, name) for name in part.SAVED}
            for label, part in self._saved_parts().items()
        }
        saved["delayed"] = [
            (due, sent, links, post.as_rows())
            for due, arrivals in self._delayed.items()
            for sent, links, post in arrivals
        ]
        return saved

    def restore(self, saved: Record) -> None:
        for label, part in self._saved_parts().items():
            for name in part.SAVED:
                getattr(part, name)[...] = saved[label][name]
        for due, sent, links, rows in saved["delayed"]:
            self._delayed.setdefault(due, []).append((sent, links, Post.from_rows(rows)))


def _mix_unequal(
    matrix: csr_array, table: Floats, table_levels: Ints, floor: Ints
) -> tuple[Floats, Ints]:
    """Mix where truncation numbers differ. The table's last row is the reset point."""
    entry_levels = table_levels[matrix.indices]
    highest = np.maximum(np.maximum.reduceat(entry_levels, matrix.indptr[:-1]), floor)
    behind = entry_levels < np.repeat(highest, np.diff(matrix.indptr))
    indices = np.where(behind, len(table) - 1, matrix.indices)
    redirected = csr_array((matrix.data, indices, matrix.indptr), (len(highest), len(table)))
    return redirected @ table, highest
