"""Live rows for agents, from growing files or standard input."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rootmesh.core.data.live_table import LiveTable
from rootmesh.core.data.sources import (
    STANDARD_INPUT,
    data_settings,
    find_sources,
    is_piped,
    own_sources,
)
from rootmesh.core.errors import InputError
from rootmesh.core.orders import Record
from rootmesh.core.scenario import DataSettings, Scenario
from rootmesh.topologies.arrays import Floats, Ints

PATIENCE = 600.0
"""Seconds that `Follower.wait` goes on without getting its rows."""
_POLL = 0.02


class Feed:
    """One live table, dealt to the agents `names[span]` by `agent_column` or else in turn."""

    def __init__(
        self,
        source: str | Path,
        settings: DataSettings,
        names: Sequence[str],
        span: range,
        name: str = "",
    ) -> None:
        """`name` is that of the first agent, unless all blocks read this table."""
        self.table, self.name = LiveTable(source, settings), name
        self.queues: list[list[Floats]] = [[] for _ in span]
        self.waiting = np.zeros(len(span), np.int64)
        self.left_out = np.zeros(len(span), np.int64)
        self.gaps: dict[int, Ints] = {}
        """For each agent that has had any, the gaps in each column."""
        self.labelled = False
        """Whether `agent_column` has said whose the rows are."""
        self._column = settings.agent_column if names else None
        self._places = {name: agent for agent, name in enumerate(names)} if self._column else {}
        self._agents, self._first = len(names) or 1, span.start
        self._dealt = 0

    def save(self) -> Record:
        """The place in the table. No row may be waiting."""
        counts = {"dealt": self._dealt, "left_out": self.left_out, "gaps": list(self.gaps.items())}
        return counts | {"table": self.table.save()}

    def restore(self, saved: Record) -> None:
        self.table.restore(saved["table"])
        self._dealt, self.left_out = saved["dealt"], saved["left_out"]
        self.gaps = dict(saved["gaps"])

    def advance(self) -> bool:
        """Deal what has come, and say whether there may be more at once."""
        restarts, table = self.table.restarts, self.table.read()
        if self.table.restarts != restarts:
            self._dealt = 0  # Blocks may have read different amounts of the last log.
        if table is None or not len(table):
            return not self.table.drained
        rows = table.numbers(self.table.columns)
        whole = np.isfinite(rows).all(axis=1)
        # An agent's own stream need not say whose it is.
        if self._column and (table.has(self._column) or self._agents > 1):
            self.labelled = True
            labels, codes = table.labels(self._column)
            owners = np.array([*(self._places.get(label, -1) for label in labels), -1])[codes]
            nameless, unowned = int(np.sum(codes < 0)), int(np.sum(owners < 0))
            self.table.skipped.update({"no agent": nameless, "other agent": unowned - nameless})
        else:  # A row with a gap does not use up a turn.
            owners = (self._dealt + np.cumsum(whole) - whole) % self._agents
            self._dealt += int(whole.sum())
        owners = owners - self._first
        here = (owners >= 0) & (owners < len(self.queues))
        for owner, share in _shares(rows[here & ~whole], owners[here & ~whole]):
            self.left_out[owner] += len(share)
            self.gaps[owner] = self.gaps.get(owner, 0) + (~np.isfinite(share)).sum(axis=0)
        for owner, share in _shares(rows[here & whole], owners[here & whole]):
            self.queues[owner].append(share)
            self.waiting[owner] += len(share)
        return True


def _shares(rows: Floats, owners: Ints) -> Iterator[tuple[int, Floats]]:
    order = np.argsort(owners, kind="stable")
    takers, starts = np.unique(owners[order], return_index=True)
    return zip(takers.tolist(), np.split(rows[order], starts[1:]), strict=False)


class Follower:
    """One agent's rows, as they come. `source` is a path, "-", or a feed that agents share."""

    def __init__(self, source: str | Path | Feed, settings: DataSettings, place: int = 0) -> None:
        self.feed = source if isinstance(source, Feed) else Feed(source, settings, (), range(1))
        self._settings, self._place = settings, place

    @property
    def columns(self) -> list[str]:
        """The columns in use. Unless the scenario lists them, this waits for the first row."""
        if not self._settings.columns and not self.feed.table.columns:
            self.wait(1)
        return self._settings.columns or self.feed.table.columns

    @property
    def left_out(self) -> int:
        """The rows so far that had a gap."""
        return int(self.feed.left_out[self._place])

    @property
    def gaps(self) -> Ints | int:
        """The gaps so far in each column."""
        return self.feed.gaps.get(self._place, 0)

    @property
    def ended(self) -> bool:
        """Whether the stream is closed and all its rows are taken. A file never ends."""
        return not self._gather(1) and self.feed.table.closed

    def _gather(self, rows: int | None) -> int:
        """Read until this many rows wait, or all that has come, and count those that wait."""
        waiting = self.feed.waiting
        while (rows is None or waiting[self._place] < rows) and self.feed.advance():
            pass
        return int(waiting[self._place])

    def take(self) -> Floats:
        """The complete rows that are new since the last call. It never blocks."""
        self._gather(None)
        return self.take_waiting()

    def take_waiting(self) -> Floats:
        """The same without reading on, which could deal rows to agents that have taken theirs."""
        feed, place = self.feed, self._place
        parts, feed.queues[place], feed.waiting[place] = feed.queues[place], [], 0
        none = np.empty((0, len(self._settings.columns or feed.table.columns)))
        return np.concatenate([none, *parts])

    def wait(self, rows: int, seconds: float = PATIENCE) -> None:
        """Block until this many rows can be taken or the stream closes, or refuse after a time."""
        table, pause, polls = self.feed.table, threading.Event(), 0
        while (available := self._gather(rows)) < rows and not table.closed:
            if polls * _POLL >= seconds:
                raise table.doubt or InputError(
                    f"{table.origin} gave an agent {available:,} of the {rows:,} complete rows it "
                    f"needs in {seconds:g} seconds. Check that the writer is running and flushes "
                    "each line."
                )
            pause.wait(_POLL)
            polls += 1
        if not table.columns and table.closed:
            raise InputError(f"{table.origin} ended before its first row.")


def followers(
    scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
) -> list[Follower]:
    """A follower for each of the agents `names[span]`."""
    settings = data_settings(scenario)
    if own_data is None and is_piped(settings):
        own_data = STANDARD_INPUT
    if own_data is not None:  # No other block sees this stream, so it is dealt within this one.
        own = [names[agent] for agent in span]
        feed = Feed(own_data, settings, own, range(len(span)), own[0])
    elif isinstance(sources := find_sources(scenario), dict):
        if settings.agent_column:
            raise InputError("With `follow` and `agent_column`, `data` must name a single file.")
        files = own_sources(sources, names, span)
        return [
            Follower(Feed(_path(file), settings, (), range(1), name), settings)
            for name, file in files
        ]
    else:
        feed = Feed(_path(sources), settings, names, span)
    return [Follower(feed, settings, place) for place in range(len(span))]


def _path(source: object) -> Path:
    if not isinstance(source, Path):
        raise InputError('`follow` needs files or "-" as `data`, not tables in memory.')
    return source
