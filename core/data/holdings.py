"""The rows that each agent of a block holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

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
    from rootmesh.core.data.stacking import Stack

_DEALING = 0x6465616C  # Keeps the shuffle apart from other uses of the seed.
_kept: dict[int, tuple[Scenario, "Stack"]] = {}
"""The rows that were read to find the agents, until a block in this process takes them."""


class Holdings(Struct, frozen=True):
    columns: list[str]
    rows: list[Floats]
    """A matrix of complete rows for each agent."""
    left_out: Ints
    """For each agent, the rows that had a gap."""
    notes: list[str]
    gaps: dict[int, list[int]] = {}
    """For each agent that has any, the gaps in each column."""
    labelled: bool = False
    """Whether `agent_column` said whose the rows are."""
    skipped: dict[str, dict[str, int]] = {}
    """For each table, the lines that gave no row, by reason."""
    unused: dict[str, str] = {}
    """The reason for each column that is not used."""


def agent_names(scenario: Scenario) -> list[str] | None:
    return find_agents(scenario)[0]


def find_agents(
    scenario: Scenario, extras: Sequence[str] | None = None, keep: bool = False
) -> tuple[list[str] | None, set[str]]:
    """The agents that the data names, if it does. Files of single agents are not opened.

    Given `extras`, the numbers are read too, to find the agents whose every row has a gap.
    With `keep`, the next `load_holdings` uses these numbers.
    """
    _kept.clear()
    settings, empty = scenario.problem, set[str]()
    if not isinstance(settings, DataSettings) or settings.data is None or is_piped(settings):
        return None, empty
    try:
        sources = find_sources(scenario)
    except NotVisibleError:
        if scenario.network.agents is None and scenario.network.file is None:
            raise
        return None, empty
    column = settings.agent_column
    if column is None:
        return list(sources) if isinstance(sources, dict) else None, empty
    if not is_followed(scenario):
        stack = _read(sources, settings, extras)
        names = stack.labels
        if having := set(np.unique(stack.codes[np.isfinite(stack.rows).all(axis=1)]).tolist()):
            empty = {name for code, name in enumerate(names) if code not in having}
        if keep:
            _kept[id(scenario)] = scenario, stack  # Holding the scenario keeps its id from reuse.
    elif scenario.network.agents is None and isinstance(sources, Path) and sources.is_file():
        from rootmesh.core.data.live_table import LiveTable

        tables = LiveTable(sources, settings).so_far()
        names = [name for table in tables for name in table.labels(column)[0]]
    else:
        return None, empty  # Some agents may not have written a row yet.
    if not names:
        raise InputError(
            f"The data has no row that names an agent in its column {column!r}. "
            "Check `data` and `agent_column`."
        )
    return ordered(names), empty


def load_holdings(
    scenario: Scenario,
    names: Sequence[str],
    span: range,
    own_data: str | None,
    extra_columns: Sequence[str] = (),
) -> Holdings:
    """Load the rows of the agents `names[span]`. `own_data` is the table of this block alone."""
    settings, own = data_settings(scenario), own_data is not None
    sources = find_sources(scenario) if own_data is None else {names[span[0]]: Path(own_data)}
    if isinstance(sources, dict) and not own and settings.agent_column is None:
        stack = _read(dict(own_sources(sources, names, span)), settings, extra_columns)
        owners = np.repeat(np.arange(len(span), dtype=np.int32), stack.sizes)
        return _share_out(stack, owners, len(span))
    kept = _kept.pop(id(scenario), None)
    stack = kept[1] if kept and not own else _read(sources, settings, extra_columns, own)
    if not stack.labels:
        owners = _deal(stack.rows, len(span if own else names), scenario)
        owners -= 0 if own else span.start
        return _share_out(stack, owners, len(span))
    known = {name: agent for agent, name in enumerate(as_in_data(names, stack.labels))}
    agents = np.array([*(known.get(label, -1) for label in stack.labels), -1], np.int32)
    here = (agents >= span.start) & (agents < span.stop)
    if own and not here.any():
        raise InputError(
            f"{own_data} has no row for agent {names[span[0]]!r}. Its column "
            f"{settings.agent_column!r} names {a_few(ordered(stack.labels))}."
        )
    nameless = int(np.count_nonzero(stack.codes < 0))
    strangers = int(np.count_nonzero((agents < 0)[stack.codes])) - nameless
    next(iter(stack.skipped.values())).update({"no agent": nameless, "other agent": strangers})
    return _share_out(stack, (agents - span.start)[stack.codes], len(span))


def _read(
    sources: object, settings: DataSettings, extras: Sequence[str] | None, own: bool = False
) -> "Stack":
    from rootmesh.core.data.stacking import Stack  # Nodes without data never pay for Arrow.

    entries = list(sources.items()) if isinstance(sources, dict) else [("", sources)]
    return Stack(entries, settings, extras, own)


def _deal(rows: Floats, agents: int, scenario: Scenario) -> NDArray[np.int32]:
    """Each row's agent. Complete rows are dealt apart from the others, so that shares are even."""
    owners = np.empty(len(rows), np.int32)
    whole = np.isfinite(rows).all(axis=1)
    complete, broken = np.flatnonzero(whole), np.flatnonzero(~whole)
    if data_settings(scenario).split == "sorted" and len(complete):
        complete = complete[np.argsort(rows[complete, 0], kind="stable")]
    else:
        np.random.default_rng([scenario.seed, _DEALING]).shuffle(complete)
    shares = len(complete) // agents + (np.arange(agents) < len(complete) % agents)
    owners[complete] = np.repeat(np.arange(agents, dtype=np.int32), shares)
    owners[broken] = np.arange(len(broken)) % agents
    return owners


def _share_out(stack: "Stack", owners: NDArray[np.int32], agents: int) -> Holdings:
    """Sort the stack's rows by owner. That is done in place, a column at a time, to save memory."""
    rows = stack.rows
    here, whole = (owners >= 0) & (owners < agents), np.isfinite(rows).all(axis=1)
    left_out = np.bincount(owners[here & ~whole], minlength=agents)
    having = np.flatnonzero(left_out)
    counts = (np.bincount(owners[here & ~np.isfinite(c)], minlength=agents) for c in rows.T)
    gaps = np.transpose([count[having] for count in counts])
    owners[~(here & whole)] = agents
    ends = np.cumsum(np.bincount(owners, minlength=agents)[:agents]).tolist()
    order = np.argsort(owners, kind="stable")[: ends[-1]]
    if 2 * len(order) < len(rows):  # A copy lets go of the other agents' rows.
        rows = rows[order]
    else:
        for column in rows.T:
            column[: len(order)] = column[order]
    return Holdings(
        columns=stack.columns,
        rows=[rows[start:end] for start, end in zip([0, *ends], ends, strict=False)],
        left_out=left_out,
        notes=list(dict.fromkeys(stack.notes)),
        gaps=dict(zip(having.tolist(), gaps.tolist(), strict=True)),
        labelled=bool(stack.labels),
        skipped={name: dict(+lines) for name, lines in stack.skipped.items()},
        unused=stack.unused,
    )
