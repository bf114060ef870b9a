"""The mixing step of every algorithm: Σ w_ij(k) x_j, with truncation numbers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from rootmesh.core.link_log import LinkLog
from rootmesh.core.orders import Parcel, Record
from rootmesh.core.rows import weighted_sums
from rootmesh.core.wiring import Plan, Wiring
from rootmesh.topologies.arrays import Floats, Ints


class Mixer(ABC):
    """One block's links for one epoch."""

    missed = False
    """Whether a slot went without a parcel, and no account was kept of it."""
    log: LinkLog | None = None

    def __init__(self, epoch: int, wiring: Wiring, reset: Floats) -> None:
        self.wiring = wiring
        self._epoch, self._seat, self._reset = epoch, wiring.seat, reset
        self._levels_seen: Ints | None = None
        self._common_level: int | None = None

    @abstractmethod
    def publish(self, slot: int, plan: Plan, values: Floats, levels: Ints) -> dict[int, Parcel]:
        """Post this slot's values, and give the parcels that go to other seats."""

    @abstractmethod
    def mix(
        self, slot: int, plan: Plan, values: Floats, levels: Ints, parcels: Sequence[Parcel]
    ) -> tuple[Floats, Ints]:
        """Each agent's weighted sum, and the largest truncation number in its neighbourhood.

        The reset point stands in for every value with a lower truncation number.
        """

    @abstractmethod
    def _row_width(self, parcel: Parcel) -> int: ...

    def publish_nothing(self, slot: int, plan: Plan) -> dict[int, Parcel]:
        """Empty parcels, so that no neighbour waits for a block that has diverged."""
        empty = Parcel(self._seat, self._epoch, slot, plan.phase, None, np.empty((0, 1)))
        return {seat: empty for seat in plan.out_rows if seat != self._seat}

    def fits(self, parcel: Parcel) -> bool:
        if parcel.epoch != self._epoch or parcel.phase >= self.wiring.phases:
            return False
        if (links := self.wiring.plan(parcel.phase).sources.get(parcel.seat)) is None:
            return False
        return parcel.rows.shape == (links, self._row_width(parcel)) or not len(parcel.rows)

    def link_report(self, slot: int, patience: int, retired: Ints, counted: bool) -> Record | None:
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
        self._latest: dict[int, dict[int, Parcel]] = {}
        """By phase and seat."""
        self._room = self._sums = np.empty((0, 0))

    def publish(self, slot: int, plan: Plan, values: Floats, levels: Ints) -> dict[int, Parcel]:
        if levels is not self._levels_seen:
            self._note_levels(levels)
        if not plan.out_rows:
            return {}
        rows, level = values.take(plan.out_senders, 0), self._common_level
        if level is None:
            rows = np.column_stack([rows, levels[plan.out_senders]])
        return {
            seat: Parcel(self._seat, self._epoch, slot, plan.phase, level, rows[part])
            for seat, part in plan.out_rows.items()
        }

    def mix(
        self, slot: int, plan: Plan, values: Floats, levels: Ints, parcels: Sequence[Parcel]
    ) -> tuple[Floats, Ints]:
        level = self._common_level
        if not plan.sources and level is not None:
            return weighted_sums(plan.matrix, values), levels
        latest = self._latest.setdefault(plan.phase, {})
        arrived, alike = 0, level is not None
        for parcel in parcels:
            if parcel.slot == slot and parcel.phase == plan.phase and len(parcel.rows):
                latest[parcel.seat] = parcel
                arrived += 1
                alike = alike and parcel.level == level
        if arrived < len(plan.sources):
            self.missed = True
        elif alike:
            return self._mix_alike(plan, values, [latest[s].rows for s in plan.sources]), levels
        heard = [self._heard(plan, seat, values, levels) for seat in plan.sources]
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

    def _heard(self, plan: Plan, seat: int, values: Floats, levels: Ints) -> tuple[Floats, Ints]:
        """The last values from a seat with their truncation numbers, or the receivers' own."""
        if (parcel := self._latest[plan.phase].get(seat)) is None:
            receivers = self.wiring.in_receivers[plan.in_links_from[seat]] - self.wiring.span.start
            return values[receivers], levels[receivers]
        if parcel.level is None:
            return parcel.rows[:, :-1], parcel.rows[:, -1].astype(np.int64)
        return parcel.rows, np.full(len(parcel.rows), parcel.level)

    def _row_width(self, parcel: Parcel) -> int:
        return len(self._reset) + (parcel.level is None)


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
