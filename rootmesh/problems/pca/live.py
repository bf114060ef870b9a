"""PCA's rows from growing files or standard input."""

import threading
from collections.abc import Sequence

import numpy as np

from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.arrays import Floats, Ints
from rootmesh.data.duplicates import row_sums
from rootmesh.data.statistics import pool_accounts
from rootmesh.problems.pca.rows import HeldRows
from rootmesh.schema.scenario import PcaSettings, Scenario
from rootmesh.topologies.names import a_few

_IDLE_SECONDS = 0.02
_ROWS_COMPARED = 20
"""Two nodes follow the same file if they begin with so many equal rows, none of them a repeat."""


class FollowedRows(HeldRows):
    """Each slot takes in the rows that have come.

    Nothing is read before the survey or a checkpoint says where to begin, as a pipe cannot go back.
    """

    def __init__(
        self, scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
    ) -> None:
        from rootmesh.data.live.feeds import open_feeds

        super().__init__()
        assert isinstance(scenario.problem, PcaSettings)
        self._feeds = open_feeds(scenario.problem, scenario.folder, names, span, own_data)
        self._span, self._paced = span, scenario.period > 0
        self._own_data = own_data
        self._columns: list[str] = []

    def _use_columns(self, columns: list[str]) -> None:
        if not self._columns:
            self._columns = columns
            self.clear(len(self._span), len(columns))
            for feed in self._feeds:
                feed.table.columns = columns

    def prepare(self, facts: Record) -> None:
        self._use_columns(facts["columns"])
        super().prepare(facts)

    def save(self) -> Record:
        feeds = [feed.save() for feed in self._feeds]
        return {"triangles": self._triangles, "counts": self._counts, "feeds": feeds}

    def restore(self, saved: Record) -> None:
        if saved:
            self._triangles, self._counts = saved["triangles"], saved["counts"]
            for feed, its_own in zip(self._feeds, saved["feeds"], strict=True):
                feed.restore(its_own)

    def answer(self, topic: str, present: Ints) -> Record:
        if topic == "ended":
            return {"ended": self._ended()}
        if topic == "account":
            return self._account(present)
        if topic == "row sums":
            return row_sums(self._first_rows, self._span, own_file=False)
        if not self._columns:
            self._begin()
        own_file = self._own_data is not None and not self._feeds[0].labelled
        return {"columns": self._columns, "own_file": own_file}

    def _begin(self) -> None:
        shares = self._feeds[0].take(least=2)
        self._use_columns(self._feeds[0].table.columns)
        shares += [rows for feed in self._feeds[1:] for rows in feed.take()]
        self._first_rows: list[Floats] = []
        for agent, rows in enumerate(shares):
            self.absorb(agent, rows)
            first = np.unique(rows[:_ROWS_COMPARED], axis=0)
            self._first_rows.append(first if len(first) == _ROWS_COMPARED else first[:0])

    def _ended(self) -> bool:
        return all(feed.table.stream.closed for feed in self._feeds)

    def _account(self, present: Ints) -> Record:
        shares = [(feed, place) for feed in self._feeds for place in range(len(feed.left_out))]
        shares = [shares[agent] for agent in present]
        # Blocks that share a stream all report it, under the name of its first agent.
        tables = {feed.names[0]: feed.table for feed, _ in shares}
        streams = {name: table.stream for name, table in tables.items()}
        none = np.zeros(len(self._columns), np.int64)
        return {
            "columns": self._columns,
            "sizes": self._counts[present],
            "left_out": np.array([feed.left_out[place] for feed, place in shares], np.int64),
            "gaps": sum((feed.gaps.get(place, none) for feed, place in shares), none),
            "skipped": {name: dict(table.other_lines()) for name, table in tables.items()},
            "unused": {name: why for t in tables.values() for name, why in t.unused.items()},
            "new_logs": {name: stream.place.restarts for name, stream in streams.items()},
            "short": [s.origin for s in streams.values() if s.catching_up and not s.closed],
        }

    def times(self, vectors: Floats, slot: int) -> Floats:
        shares = [rows for feed in self._feeds for rows in feed.take()]
        for agent, rows in enumerate(shares):
            self.absorb(agent, rows)
        if not any(map(len, shares)) and not self._paced and not self._ended():
            threading.Event().wait(_IDLE_SECONDS)  # Or all slots would pass before the next row.
        return self.covariances().times(vectors)


def account() -> Inquiry[tuple[Record, list[str]]]:
    """What became of the lines and columns of the present agents: as values, and in sentences."""
    answers = yield Ask("account")
    accounting, notes = pool_accounts(answers, answers[0]["columns"])
    new_logs = {name: count for answer in answers for name, count in answer["new_logs"].items()}
    accounting["new_logs"] = sum(new_logs.values())
    if restarts := accounting["new_logs"]:
        notes.append(f"New logs that replaced earlier ones, read from their top: {restarts:,}.")
    if short := list(dict.fromkeys(name for answer in answers for name in answer["short"])):
        notes.append(f"Shorter than what was read of them, so not read on: {a_few(short)}.")
    return accounting, notes
