"""The mixing step of every algorithm: Σ w_ij(k) x_j, with truncation numbers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from rootmesh.agents.link_log import LinkLog, LinkReport
from rootmesh.agents.orders import Packet
from rootmesh.agents.rows import weighted_sums
from rootmesh.agents.wiring import Plan, Wiring
from rootmesh.arrays import Floats, Ints, Record


class Mixer(ABC):
    """One block's links for one epoch."""

    missed = False
    """Whether a slot went without a packet, and no account was kept of it."""
    log: LinkLog | None = None

    def __init__(self, epoch: int, wiring: Wiring, reset: Floats) -> None:
        self.wiring = wiring
        self._epoch, self._rank, self._reset = epoch, wiring.rank, reset
        self._levels_seen: Ints | None = None
        self._common_level: int | None = None

    @abstractmethod
    def publish(self, slot: int, plan: Plan, values: Floats, levels: Ints) -> dict[int, Packet]:
        """Post this slot's values, and give the packets that go to other ranks."""

    @abstractmethod
    def mix(
        self, slot: int, plan: Plan, values: Floats, levels: Ints, packets: Sequence[Packet]
    ) -> tuple[Floats, Ints]:
        """Each agent's weighted sum, and the largest truncation number in its neighbourhood.

        The reset point stands in for every value with a lower truncation number.
        """

    @abstractmethod
    def _row_width(self, packet: Packet) -> int: ...

    def publish_nothing(self, slot: int, plan: Plan) -> dict[int, Packet]:
        """Empty packets, so that no neighbour waits for a block that has diverged."""
        empty = Packet(self._rank, self._epoch, slot, plan.phase, None, np.empty((0, 1)))
        return {rank: empty for rank in plan.out_rows if rank != self._rank}

    def fits(self, packet: Packet) -> bool:
        if packet.epoch != self._epoch or packet.phase >= self.wiring.phases:
            return False
        if (links := self.wiring.plan(packet.phase).sources.get(packet.rank)) is None:
            return False
        return packet.rows.shape == (links, self._row_width(packet)) or not len(packet.rows)

    def link_report(
        self, slot: int, patience: int, retired: Ints, counted: bool
    ) -> LinkReport | None:
        """How the incoming links have fared, if they keep accounts."""
        return None

    def save(self) -> Record:
        return {}

    def restore(self, saved: Record) -> None:  # noqa: B027
        """Take up what `save` gave."""

    def _note_levels(self, levels: Ints) -> None:
        self._levels_seen = levels
        self._common_level = int(levels[0]) if levels.min() == levels.max() else None


class PlainMixer(Mixer):
    """Links without accounts, for as long as none has failed."""

    def __init__(self, epoch: int, wiring: Wiring, reset: Floats) -> None:
        super().__init__(epoch, wiring, reset)
        self._latest: dict[int, dict[int, Packet]] = {}
        """By phase and rank."""
        self._room = self._sums = np.empty((0, 0))

    def publish(self, slot: int, plan: Plan, values: Floats, levels: Ints) -> dict[int, Packet]:
        if levels is not self._levels_seen:
            self._note_levels(levels)
        if not plan.out_rows:
            return {}
        rows, level = values.take(plan.out_senders, 0), self._common_level
        if level is None:
            rows = np.column_stack([rows, levels[plan.out_senders]])
        return {
            rank: Packet(self._rank, self._epoch, slot, plan.phase, level, rows[part])
            for rank, part in plan.out_rows.items()
        }

    def mix(
        self, slot: int, plan: Plan, values: Floats, levels: Ints, packets: Sequence[Packet]
    ) -> tuple[Floats, Ints]:
        level = self._common_level
        if not plan.sources and level is not None:
            return weighted_sums(plan.matrix, values), levels
        latest = self._latest.setdefault(plan.phase, {})
        arrived, alike = 0, level is not None
        for packet in packets:
            if packet.slot == slot and packet.phase == plan.phase and len(packet.rows):
                latest[packet.rank] = packet
                arrived += 1
                alike = alike and packet.level == level
        if arrived < len(plan.sources):
            self.missed = True
        elif alike:
            return self._mix_alike(plan, values, [latest[s].rows for s in plan.sources]), levels
        heard = [self._heard(plan, rank, values, levels) for rank in plan.sources]
        table = np.concatenate([values, *(rows for rows, _ in heard), self._reset[None]])
        table_levels = np.concatenate([levels, *(theirs for _, theirs in heard)])
        return mix_unequal(plan.matrix, table, table_levels, levels)

    def _mix_alike(self, plan: Plan, values: Floats, heard: list[Floats]) -> Floats:
        # The last sums were given room below them. An algorithm that made them its new values in
        # place has thereby built most of the table, which saves a large block a copy.
        agents, width = values.shape
        if values is self._sums:
            table = self._room
            np.concatenate(heard, out=table[agents : plan.matrix.shape[1]])
        else:
            table = np.concatenate([values, *heard])
        self._room = np.zeros((agents + len(self.wiring.in_links), width))
        self._sums = weighted_sums(plan.matrix, table, self._room[:agents])
        return self._sums

    def _heard(self, plan: Plan, rank: int, values: Floats, levels: Ints) -> tuple[Floats, Ints]:
        """The last values from a rank with their truncation numbers, or the receivers' own."""
        if (packet := self._latest[plan.phase].get(rank)) is None:
            receivers = self.wiring.in_receivers[plan.in_links_from[rank]] - self.wiring.span.start
            return values[receivers], levels[receivers]
        if packet.level is None:
            return packet.rows[:, :-1], packet.rows[:, -1].astype(np.int64)
        return packet.rows, np.full(len(packet.rows), packet.level)

    def _row_width(self, packet: Packet) -> int:
        return len(self._reset) + (packet.level is None)


def mix_unequal(
    matrix: csr_array, table: Floats, table_levels: Ints, floor: Ints
) -> tuple[Floats, Ints]:
    """Mix where truncation numbers differ. The table's last row is the reset point."""
    entry_levels = table_levels[matrix.indices]
    highest = np.maximum(np.maximum.reduceat(entry_levels, matrix.indptr[:-1]), floor)
    behind = entry_levels < np.repeat(highest, np.diff(matrix.indptr))
    indices = np.where(behind, len(table) - 1, matrix.indices)
    redirected = csr_array((matrix.data, indices, matrix.indptr), (len(highest), len(table)))
    return weighted_sums(redirected, table), highest
