"""The rows that the agents of a block have, from tables that are read once."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from rootmesh.core.data import dealing
from rootmesh.core.data.sources import as_in_data, find_sources, own_sources
from rootmesh.core.errors import InputError
from rootmesh.core.orders import Record
from rootmesh.core.scenario import DataSettings
from rootmesh.topologies.arrays import Floats, Ints
from rootmesh.topologies.names import a_few, ordered

if TYPE_CHECKING:
    from rootmesh.core.data.stacking import Stack

already_read: list[tuple[DataSettings, "Stack"]] = []
"""The table that was read to find the agents, until a block in this process takes it."""


class LocalRows(Struct, frozen=True):
    columns: list[str]
    rows: list[Floats]
    """A matrix of complete rows for each agent."""
    left_out: Ints
    """For each agent, the rows that had a gap."""
    gaps: Ints
    """For each agent, the gaps in each column."""
    notes: list[str] = []
    skipped: dict[str, dict[str, int]] = {}
    """For each table, the lines that gave no row, by reason."""
    unused: dict[str, str] = {}
    """The reason for each column that is not used."""
    first_agent: int = 0
    own_file: bool = False
    """Whether the block took all rows of its `--data`."""

    def fingerprints(self) -> list[bytes]:
        """One for each agent. They are for the node's own checkpoint, and are never sent."""
        return [hashlib.sha256(rows.tobytes()).digest()[:16] for rows in self.rows]


def load_rows(
    settings: DataSettings,
    folder: str,
    seed: int,
    names: Sequence[str],
    span: range,
    own_data: str | None = None,
    targets: Sequence[str] = (),
) -> LocalRows:
    """Load the rows of the agents `names[span]`. `own_data` is the table of this block alone."""
    from rootmesh.core.data.stacking import Stack  # Nodes without data never pay for Arrow.

    own = own_data is not None
    sources = (
        find_sources(settings, folder) if own_data is None else {names[span[0]]: Path(own_data)}
    )
    if isinstance(sources, dict) and not own and settings.agent_column is None:
        stack = Stack(own_sources(sources, names, span), settings, targets)
        owners: dealing.Owners = np.repeat(np.array(span, np.int32), stack.sizes)
    else:
        read_for, kept = already_read.pop() if already_read else (None, None)
        stack = (
            kept
            if kept and read_for is settings and not own
            else Stack(sources, settings, targets, own)
        )
        if stack.labels:
            in_data = as_in_data(names, stack.labels)
            if own and set(stack.labels).isdisjoint(in_data[span.start : span.stop]):
                raise InputError(
                    f"{own_data} has no row for agent {names[span[0]]!r}. Its column "
                    f"{settings.agent_column!r} names {a_few(ordered(stack.labels))}."
                )
            owners, unowned = dealing.by_name(stack.labels, stack.codes, in_data)
            next(iter(stack.skipped.values())).update(unowned)
        else:
            sharing = span if own else range(len(names))
            owners = dealing.in_even_shares(stack.rows, len(sharing), settings.split, seed)
            owners += sharing.start
    shares = dealing.share_out(stack.rows, owners, span)
    skipped = {name: dict(+lines) for name, lines in stack.skipped.items()}
    notes, own_file = list(dict.fromkeys(stack.notes)), own and not stack.labels
    return LocalRows(stack.columns, *shares, notes, skipped, stack.unused, span.start, own_file)


def refuse_changed(saved: Record, now: list[bytes], names: Sequence[str], span: range) -> None:
    """Refuse to resume if the fingerprints differ, since saved sums belong to the old rows."""
    then = saved.get("fingerprints", now)  # Checkpoints of format 1 have none.
    if changed := [names[agent] for agent, a, b in zip(span, then, now, strict=True) if a != b]:
        raise InputError(
            f"The data of agent{'s' * (len(changed) > 1)} {a_few(changed)} has changed since the "
            "run was stopped. Put the earlier data back to resume, or begin a new run."
        )
