"""Live rows for agents, from growing files or standard input."""

import threading
from collections.abc import Sequence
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
from rootmesh.core.scenario import DataSettings, Scenario
from rootmesh.topologies.arrays import Floats

PATIENCE = 600.0
"""Seconds that `Follower.wait` goes on without getting its rows."""
_POLL = 0.02


class Feed:
    """One live table, dealt to the agents `names[span]` by `agent_column` or else in turn."""

    def __init__(
        self, source: str | Path, settings: DataSettings, names: Sequence[str], span: range
    ) -> None:
        self.table = LiveTable(source, settings)
        self.queues: list[list[Floats]] = [[] for _ in span]
        self.waiting = np.zeros(len(span), np.int64)
        self.left_out = np.zeros(len(span), np.int64)
        self._column = settings.agent_column if names else None
        self._places = {names[agent]: agent for agent in span} if self._column else {}
        self._agents, self._first = len(names) or 1, span.start
        self._dealt = 0

    def advance(self) -> bool:
        """Deal what has come, and say whether there may be more at once."""
        table = self.table.read()
        if table is None or not len(table):
            return not self.table.drained
        rows = table.numbers(self.table.columns)
        whole = np.isfinite(rows).all(axis=1)
        # An agent's own stream need not say whose it is.
        if self._column and (table.has(self._column) or self._agents > 1):
            labels, codes = table.labels(self._column)
            owners = np.array([*(self._places.get(label, -1) for label in labels), -1])[codes]
        else:  # A row with a gap does not use up a turn.
            owners = (self._dealt + np.cumsum(whole) - whole) % self._agents
            self._dealt += int(whole.sum())
        owners = owners - self._first
        here = (owners >= 0) & (owners < len(self.queues))
        self.left_out += np.bincount(owners[here & ~whole], minlength=len(self.queues))
        kept = np.flatnonzero(here & whole)
        kept = kept[np.argsort(owners[kept], kind="stable")]
        takers, starts = np.unique(owners[kept], return_index=True)
        for taker, share in zip(takers.tolist(), np.split(rows[kept], starts[1:]), strict=False):
            self.queues[taker].append(share)
            self.waiting[taker] += len(share)
        return True


class Follower:
    """One agent's rows, as they come. `source` is a path, "-", or a feed that agents share."""

    def __init__(self, source: str | Path | Feed, settings: DataSettings, place: int = 0) -> None:
        self._feed = source if isinstance(source, Feed) else Feed(source, settings, (), range(1))
        self._settings, self._place = settings, place

    @property
    def columns(self) -> list[str]:
        """The columns in use. Unless the scenario lists them, this waits for the first row."""
        if not self._settings.columns and not self._feed.table.columns:
            self.wait(1)
        return self._settings.columns or self._feed.table.columns

    @property
    def left_out(self) -> int:
        """The rows so far that had a gap."""
        return int(self._feed.left_out[self._place])

    @property
    def ended(self) -> bool:
        """Whether the stream is closed and all its rows are taken. A file never ends."""
        return not self._gather(1) and self._feed.table.closed

    def _gather(self, rows: int | None) -> int:
        """Read until this many rows wait, or all that has come, and count those that wait."""
        waiting = self._feed.waiting
        while (rows is None or waiting[self._place] < rows) and self._feed.advance():
            pass
        return int(waiting[self._place])

    def take(self) -> Floats:
        """The complete rows that are new since the last call. It never blocks."""
        self._gather(None)
        feed, place = self._feed, self._place
        parts, feed.queues[place], feed.waiting[place] = feed.queues[place], [], 0
        none = np.empty((0, len(self._settings.columns or feed.table.columns)))
        return np.concatenate([none, *parts])

    def wait(self, rows: int, seconds: float = PATIENCE) -> None:
        """Block until this many rows can be taken or the stream closes, or refuse after a time."""
        table, pause, polls = self._feed.table, threading.Event(), 0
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
        feed = Feed(own_data, settings, [names[agent] for agent in span], range(len(span)))
    elif isinstance(sources := find_sources(scenario), dict):
        if settings.agent_column:
            raise InputError("With `follow` and `agent_column`, `data` must name a single file.")
        return [Follower(_path(file), settings) for _, file in own_sources(sources, names, span)]
    else:
        feed = Feed(_path(sources), settings, names, span)
    return [Follower(feed, settings, place) for place in range(len(span))]


def _path(source: object) -> Path:
    if not isinstance(source, Path):
        raise InputError('`follow` needs files or "-" as `data`, not tables in memory.')
    return source
