"""Mixing on links that fail, with an account for each."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from rootmesh.agents.ledger import Incoming, Outgoing, Post, row_width
from rootmesh.agents.link_log import LinkLog, LinkReport
from rootmesh.agents.mixing import Mixer, mix_unequal
from rootmesh.agents.orders import Packet, Rewire
from rootmesh.agents.rows import weighted_sums
from rootmesh.agents.wiring import Plan, Wiring
from rootmesh.arrays import Floats, Ints, Record
from rootmesh.topologies.faults import FaultInjector


class _Arrival(NamedTuple):
    sent: int
    links: Ints
    post: Post
    rows: Ints
    """The post's row for each of the links."""

    @staticmethod
    def of_all(sent: int, links: Ints, post: Post) -> "_Arrival":
        return _Arrival(sent, links, post, np.arange(len(links)))


class GuardedMixer(Mixer):
    """Injected faults act here, at the receiving end."""

    def __init__(
        self,
        order: Rewire,
        wiring: Wiring,
        reset: Floats,
        log: LinkLog,
        injector: FaultInjector | None,
    ) -> None:
        super().__init__(order.epoch, wiring, reset)
        self.log: LinkLog = log
        self._share, self._injector, self._agents = order.mixing, injector, len(wiring.span)
        self._table = np.zeros((self._agents + len(wiring.in_links) + 1, len(reset)))
        self._table[-1] = reset
        origin = reset if reset.any() else None
        self._out = Outgoing(len(wiring.out_links), len(reset), origin)
        self._receivers = wiring.in_receivers - wiring.span.start
        self._in = Incoming(self._receivers, self._agents, self._table[self._agents : -1], origin)
        self._delayed: dict[int, list[_Arrival]] = {}
        self._post: Post | None = None

    def publish(self, slot: int, plan: Plan, values: Floats, levels: Ints) -> dict[int, Packet]:
        if not plan.out_rows:
            return {}
        senders = plan.out_senders
        self._post = post = self._out.post(
            plan.out_links, values.take(senders, axis=0), levels[senders]
        )
        if plan.out_rows.keys() == {self._rank}:
            return {}
        rows = post.as_rows()
        return {
            rank: Packet(self._rank, self._epoch, slot, plan.phase, None, rows[part])
            for rank, part in plan.out_rows.items()
            if rank != self._rank
        }

    def _row_width(self, packet: Packet) -> int:
        return row_width(len(self._reset))

    def mix(
        self, slot: int, plan: Plan, values: Floats, levels: Ints, packets: Sequence[Packet]
    ) -> tuple[Floats, Ints]:
        if levels is not self._levels_seen:
            self._note_levels(levels)
            self._in.rise_to(levels)
        self.log.expect(plan.in_links)
        self._receive(slot, plan, packets)
        if self._post is not None:
            self._out.count(plan.out_links, plan.out_weights, self._post.values)
            self._post = None
        mixed, highest = self._mix_guarded(slot, plan, values, levels)
        if self._share < 1:
            own = np.where((levels < highest)[:, None], self._reset, values)
            mixed = own + self._share * (mixed - own)
        return mixed, highest

    def _mix_guarded(
        self, slot: int, plan: Plan, values: Floats, levels: Ints
    ) -> tuple[Floats, Ints]:
        self._table[: self._agents] = values
        heard = self._in.stand_in(values, levels)
        if self._common_level is not None and not (heard != self._common_level).any():
            mixed, highest, current = weighted_sums(plan.matrix, self._table), levels, None
        else:
            table_levels = np.concatenate([levels, heard])
            floor = self._in.agent_levels
            mixed, highest = mix_unequal(plan.matrix, self._table, table_levels, floor)
            current = (heard == highest[self._receivers])[plan.in_links]
        self._in.use(slot, plan.in_links, plan.in_weights, current)
        self._in.repay(mixed)
        return mixed, highest

    def _receive(self, slot: int, plan: Plan, packets: Sequence[Packet]) -> None:
        arrivals = self._delayed.pop(slot, [])
        posted: list[_Arrival] = []
        if self._post is not None and self._rank in plan.out_rows:
            own = self._post.only(plan.out_rows[self._rank])
            posted.append(_Arrival.of_all(slot, plan.in_links_from[self._rank], own))
        by_slot: dict[int, list[Packet]] = {}
        for packet in packets:
            if len(packet.rows):
                by_slot.setdefault(packet.slot, []).append(packet)
        for sent, group in by_slot.items():
            links = [self.wiring.plan(p.phase).in_links_from[p.rank] for p in group]
            rows = np.concatenate([packet.rows for packet in group])
            posted.append(_Arrival.of_all(sent, np.concatenate(links), Post.from_rows(rows)))
        for arrival in posted:
            arrivals += self._inject_faults(slot, arrival)
        for sent, links_heard, post, heard in sorted(arrivals, key=lambda arrival: arrival.sent):
            self.log.hear(links_heard, slot)
            self._in.hear(links_heard, post, heard, sent, late=sent < slot)

    def _inject_faults(self, slot: int, arrival: _Arrival) -> list[_Arrival]:
        """Drop what the scenario loses, hold what it delays, and give what is due now."""
        sent, links, post, _ = arrival
        if self._injector is None or (delays := self._injector.delays(sent)) is None:
            return [arrival]
        delays = delays[links]
        due_now = []
        for delay in np.flatnonzero(np.bincount(delays + 1)[1:]).tolist():
            rows = np.flatnonzero(delays == delay)
            if sent + delay <= slot:
                due_now.append(_Arrival(sent, links[rows], post, rows))
            else:
                held = _Arrival.of_all(sent, links[rows], post.only(rows))
                self._delayed.setdefault(sent + delay, []).append(held)
        return due_now

    def link_report(self, slot: int, patience: int, retired: Ints, counted: bool) -> LinkReport:
        delayed = np.zeros(len(self.log.keys), np.int64)
        for arrival in chain.from_iterable(self._delayed.values()):
            delayed[arrival.links] += 1
        return self.log.report(slot, delayed, patience, retired, counted)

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
            for sent, links, post, _ in arrivals
        ]
        return saved

    def restore(self, saved: Record) -> None:
        for label, part in self._saved_parts().items():
            for name in part.SAVED:
                getattr(part, name)[...] = saved[label][name]
        for due, sent, links, rows in saved["delayed"]:
            held = _Arrival.of_all(sent, links, Post.from_rows(rows))
            self._delayed.setdefault(due, []).append(held)
