"""The rows that each agent of a block holds."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from rootmesh.core.data.choice import check_alike, unused_note, used_columns, wanted_names
from rootmesh.core.data.sources import (
    NotVisibleError,
    as_in_data,
    data_settings,
    find_sources,
    is_followed,
    is_piped,
    own_sources,
)
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings, Scenario
from rootmesh.topologies.arrays import Floats, Ints
from rootmesh.topologies.names import a_few, ordered

if TYPE_CHECKING:
    from rootmesh.core.data.columns import Table

_DEALING = 0x6465616C  # Keeps the shuffle apart from other uses of the seed.


class Holdings(Struct, frozen=True):
    columns: list[str]
    rows: list[Floats]
    """A matrix of complete rows for each agent."""
    left_out: Ints
    """For each agent, the rows that had a gap."""
    notes: list[str]
    gaps: list[int] = []
    """For each column, the gaps in these agents' rows."""
    skipped: dict[str, dict[str, int]] = {}
    """For each table, the lines that gave no row, by reason."""
    unused: dict[str, str] = {}
    """The reason for each column that is not used."""


def agent_names(scenario: Scenario) -> list[str] | None:
    """The agents that the data names, if it does. Files of single agents are not opened."""
    settings = scenario.problem
    if not isinstance(settings, DataSettings) or settings.data is None or is_piped(settings):
        return None
    try:
        sources = find_sources(scenario)
    except NotVisibleError:
        if scenario.network.agents is None and scenario.network.file is None:
            raise
        return None
    column = settings.agent_column
    if column is None:
        return list(sources) if isinstance(sources, dict) else None
    if not is_followed(scenario):
        tables = _read(_all_of(sources), settings, ())
    elif scenario.network.agents is None and isinstance(sources, Path) and sources.is_file():
        from rootmesh.core.data.live_table import LiveTable

        tables = LiveTable(sources, settings).so_far()
    else:
        return None  # Some agents may not have written a row yet.
    names = {name for table in tables for name in table.labels(column)[0]}
    if not names:
        raise InputError(
            f"The data has no row that names an agent in its column {column!r}. "
            "Check `data` and `agent_column`."
        )
    return ordered(names)


def agents_without_rows(scenario: Scenario) -> list[str]:
    """The agents that `agent_column` names only in rows with a gap."""
    settings = scenario.problem
    if not isinstance(settings, DataSettings) or not settings.agent_column or is_followed(scenario):
        return []
    pile = _Pile(_read(_all_of(find_sources(scenario)), settings, ()), settings, (), own=False)
    names = ordered(pile.labels)
    having = set(pile.owners(names)[np.isfinite(pile.rows).all(axis=1)].tolist())
    return [name for agent, name in enumerate(names) if agent not in having] if having else []


def load_holdings(
    scenario: Scenario,
    names: Sequence[str],
    span: range,
    own_data: str | None,
    extra_columns: Sequence[str] = (),
) -> Holdings:
    """Load the rows of the agents `names[span]`. `own_data` is the table of this block alone."""
    settings = data_settings(scenario)
    sources = find_sources(scenario) if own_data is None else Path(own_data)
    separate = isinstance(sources, dict) and settings.agent_column is None
    entries = own_sources(sources, names, span) if isinstance(sources, dict) and separate else None
    tables = _read(entries or _all_of(sources), settings, extra_columns)
    pile = _Pile(tables, settings, extra_columns, own_data is not None)
    if separate:
        owners = np.repeat(np.arange(len(span)), pile.sizes)
    elif pile.labels:
        owners = pile.owners(as_in_data(names, span, list(pile.labels)))
        if own_data is not None and not (owners >= 0).any():
            raise InputError(
                f"{own_data} has no row for agent {names[span[0]]!r}. Its column "
                f"{settings.agent_column!r} names {a_few(ordered(pile.labels))}."
            )
    elif own_data is not None:
        owners = _deal(pile.rows, len(span), scenario)
    else:
        owners = _deal(pile.rows, len(names), scenario) - span.start
    return _share_out(pile, owners, len(span))


def _all_of(sources: object) -> list[tuple[str, object]]:
    return list(sources.items()) if isinstance(sources, dict) else [("", sources)]


def _read(
    entries: list[tuple[str, object]], settings: DataSettings, extras: Sequence[str]
) -> Iterator["Table"]:
    from rootmesh.core.data.tables import read_table  # Nodes without data never pay for Arrow.

    for name, source in entries:
        origin = f"The data of agent {name}" if name else "The data"
        yield read_table(source, settings, wanted_names(settings, extras), origin)


class _Pile:
    """The rows of several tables, one below the other, with their columns lined up by name."""

    def __init__(
        self, tables: Iterable["Table"], settings: DataSettings, extras: Sequence[str], own: bool
    ) -> None:
        self.columns: list[str] = []
        self.notes: list[str] = []
        self.sizes: list[int] = []
        self.labels: dict[str, int] = {}
        self._codes: list[Ints] = []
        parts: list[Floats] = []
        first = ""
        for table in tables:
            columns = used_columns(table, settings, extras)
            if len(table) and parts:
                check_alike(first, self.columns, table.origin, columns)
            elif not parts:
                self.columns, first = columns, table.origin
            if len(table):
                parts.append(table.numbers(self.columns))
                self.notes += unused_note(table, settings, columns)
            self.sizes.append(len(table))
            self.notes += table.notes
            # A node's own file need not say whose it is.
            if settings.agent_column and (not own or table.has(settings.agent_column)):
                self._label(table, settings.agent_column)
        self.rows = np.concatenate(parts) if parts else np.empty((0, len(self.columns)))

    def _label(self, table: "Table", column: str) -> None:
        labels, codes = table.labels(column)
        places = [self.labels.setdefault(label, len(self.labels)) for label in labels]
        self._codes.append(np.array([*places, -1], np.int64)[codes])
        if nameless := np.count_nonzero(codes < 0):
            if not labels:
                raise InputError(f"{table.origin} names no agent in its column {column!r}.")
            self.notes.append(f"Rows left out of {table.origin} for naming no agent: {nameless:,}.")

    def owners(self, agents: Sequence[str]) -> Ints:
        """Each row's place among these agents, or -1."""
        places = {name: place for place, name in enumerate(agents)}
        by_label = np.array([*(places.get(label, -1) for label in self.labels), -1], np.int64)
        return by_label[np.concatenate(self._codes)]


def _deal(rows: Floats, agents: int, scenario: Scenario) -> Ints:
    """Each row's agent. Complete rows are dealt apart from the others, so that shares are even."""
    owners = np.empty(len(rows), np.int64)
    whole = np.isfinite(rows).all(axis=1)
    complete, broken = np.flatnonzero(whole), np.flatnonzero(~whole)
    if data_settings(scenario).split == "sorted" and len(complete):
        complete = complete[np.argsort(rows[complete, 0], kind="stable")]
    else:
        complete = np.random.default_rng([scenario.seed, _DEALING]).permutation(complete)
    shares = len(complete) // agents + (np.arange(agents) < len(complete) % agents)
    owners[complete] = np.repeat(np.arange(agents), shares)
    owners[broken] = np.arange(len(broken)) % agents
    return owners


def _share_out(pile: _Pile, owners: Ints, agents: int) -> Holdings:
    finite = np.isfinite(pile.rows)
    here, whole = (owners >= 0) & (owners < agents), finite.all(axis=1)
    kept = np.flatnonzero(here & whole)
    rows = pile.rows[kept[np.argsort(owners[kept], kind="stable")]]
    ends = np.cumsum(np.bincount(owners[kept], minlength=agents)).tolist()
    return Holdings(
        columns=pile.columns,
        rows=[rows[start:end] for start, end in zip([0, *ends], ends, strict=False)],
        left_out=np.bincount(owners[here & ~whole], minlength=agents),
        notes=list(dict.fromkeys(pile.notes)),
        gaps=(~finite[here]).sum(axis=0).tolist(),
    )
