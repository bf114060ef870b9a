"""Mixing on links that fail, with an account for each."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from rootmesh.agents.ledger import Incoming, Messages, Outgoing, row_width
from rootmesh.agents.link_log import LinkLog, LinkReport
from rootmesh.agents.mixing import Mixer, mix_across_levels
from rootmesh.agents.orders import Packet, Rewire
from rootmesh.agents.rows import weighted_sums
from rootmesh.agents.wiring import Wiring
from rootmesh.arrays import Floats, Ints, Record
from rootmesh.topologies.faults import FaultInjector


class _Arrival(NamedTuple):
    """Messages that were sent in one slot. `rows` picks one of them for each of the links."""

    sent: int
    links: Ints
    messages: Messages
    rows: Ints

    @staticmethod
    def of_all(sent: int, links: Ints, messages: Messages) -> "_Arrival":
        return _Arrival(sent, links, messages, np.arange(len(links)))


class LossyMixer(Mixer):
    """Injected faults act here, at the receiving end."""

    log: LinkLog

    def __init__(
        self,
        order: Rewire,
        wiring: Wiring,
        reset: Floats,
        log: LinkLog,
        injector: FaultInjector | None,
    ) -> None:
        super().__init__(order.epoch, wiring, reset)
        self.log, self._share, self._injector = log, order.mixing, injector
        agents = len(wiring.span)
        self._table = np.zeros((agents + len(wiring.in_links) + 1, len(reset)))
        """The agents' own values, the last value heard on each link, and the reset message."""
        self._table[-1] = reset
        self._out = Outgoing(len(wiring.out_links), reset)
        self._in = Incoming(wiring.receiver_rows, agents, self._table[agents:-1], reset)
        self._parts: dict[str, Any] = {"out": self._out, "in": self._in, "log": log}
        self._delayed: dict[int, list[_Arrival]] = {}
        """By the slot in which they are due."""
        self._sent: Messages

    def _set_levels(self, levels: Ints) -> None:
        super()._set_levels(levels)
        self._in.rise_to(levels)

    def _outgoing(self) -> tuple[Floats, None] | None:
        plan, senders = self.plan, self.plan.out_senders
        values = self._values.take(senders, axis=0)
        self._sent = self._out.messages(plan.out_links, values, self._levels[senders])
        return None if plan.out_rows.keys() == {self._rank} else (self._sent.as_rows(), None)

    def _row_width(self, packet: Packet) -> int:
        return row_width(len(self._reset))

    def mix(self, packets: Sequence[Packet]) -> tuple[Floats, Ints]:
        plan, values, levels = self.plan, self._values, self._levels
        self._receive(packets)
        if plan.out_rows:
            self._out.add(plan.out_links, plan.out_weights, self._sent.values)
            del self._sent  # It is as large as the accounts.
        self._table[: len(levels)] = values
        heard = self._in.fill_unheard(values, levels)
        if self._common_level is not None and not (heard != self._common_level).any():
            mixed, highest, current = weighted_sums(plan.matrix, self._table), levels, None
        else:
            table_levels, floor = np.concatenate([levels, heard]), self._in.agent_levels
            mixed, highest = mix_across_levels(plan.matrix, self._table, table_levels, floor)
            current = (heard == highest[self._in.receivers])[plan.in_links]
        self._in.use(self._slot, plan.in_links, plan.in_weights, current)
        self._in.repay(mixed)
        if self._share < 1:
            own = np.where((levels < highest)[:, None], self._reset, values)
            mixed = own + self._share * (mixed - own)
        return mixed, highest

    def _receive(self, packets: Sequence[Packet]) -> None:
        """Book what is due: delayed messages, those from within the block, and the packets."""
        slot, plan = self._slot, self.plan
        self.log.expect(plan.in_links)
        arrivals = self._delayed.pop(slot, [])
        if self._rank in plan.out_rows:
            own = self._sent.only(plan.out_rows[self._rank])
            arrivals += self._inject_faults(slot, plan.in_links_from[self._rank], own)
        by_slot: dict[int, list[Packet]] = {}
        for packet in packets:
            if len(packet.rows):
                by_slot.setdefault(packet.slot, []).append(packet)
        for sent, group in by_slot.items():
            links = np.concatenate(
                [self._wiring.plan(p.phase).in_links_from[p.rank] for p in group]
            )
            rows = np.concatenate([packet.rows for packet in group])
            arrivals += self._inject_faults(sent, links, Messages.from_rows(rows))
        for sent, links, messages, heard in sorted(arrivals, key=lambda arrival: arrival.sent):
            self.log.hear(links, slot)
            self._in.hear(links, messages, heard, sent, late=sent < slot)

    def _inject_faults(self, sent: int, links: Ints, messages: Messages) -> list[_Arrival]:
        """Drop what the scenario loses, hold what it delays, and give what is due now."""
        if self._injector is None or (delays := self._injector.delays(sent)) is None:
            return [_Arrival.of_all(sent, links, messages)]
        delays = delays[links]
        due_now = []
        for delay in np.flatnonzero(np.bincount(delays + 1)[1:]).tolist():
            rows = np.flatnonzero(delays == delay)
            if sent + delay <= self._slot:
                due_now.append(_Arrival(sent, links[rows], messages, rows))
            else:
                held = _Arrival.of_all(sent, links[rows], messages.only(rows))
                self._delayed.setdefault(sent + delay, []).append(held)
        return due_now

    def link_report(self, slot: int, patience: int, retired: Ints, counted: bool) -> LinkReport:
        delayed = np.zeros(len(self.log.keys), np.int64)
        for arrival in chain.from_iterable(self._delayed.values()):
            delayed[arrival.links] += 1
        return self.log.report(slot, delayed, patience, retired, counted)

    def save(self) -> Record:
        saved: Record = {
            label: {name: getattr(part, name) for name in part.SAVED}
            for label, part in self._parts.items()
        }
        saved["delayed"] = [
            (due, sent, links, messages.as_rows())
            for due, arrivals in self._delayed.items()
            for sent, links, messages, _ in arrivals
        ]
        return saved

    def restore(self, saved: Record) -> None:
        for label, part in self._parts.items():
            for name in part.SAVED:
                getattr(part, name)[...] = saved[label][name]
        for due, sent, links, rows in saved["delayed"]:
            held = _Arrival.of_all(sent, links, Messages.from_rows(rows))
            self._delayed.setdefault(due, []).append(held)
