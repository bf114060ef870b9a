"""PCA's rows from growing files or standard input."""

import threading
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rootmesh.core.data.census import accounting_notes
from rootmesh.core.data.duplicates import row_sums
from rootmesh.core.orders import Ask, Inquiry, Record
from rootmesh.core.problems.pca_rows import HeldRows
from rootmesh.core.scenario import Scenario
from rootmesh.topologies.arrays import Floats, Ints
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
        from rootmesh.core.data.following import followers

        super().__init__()
        self._followers = followers(scenario, names, span, own_data)
        self._feeds = list(dict.fromkeys(follower.feed for follower in self._followers))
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
        for agent, follower in enumerate(self._followers):
            self.absorb(agent, follower.take_waiting())
        feeds = [feed.save() for feed in self._feeds]
        return {"triangles": self._triangles, "counts": self._counts, "feeds": feeds}

    def restore(self, saved: Record) -> None:
        if saved:
            self._triangles, self._counts = saved["triangles"], saved["counts"]
            for feed, its_own in zip(self._feeds, saved["feeds"], strict=True):
                feed.restore(its_own)

    def answer(self, topic: str, present: Ints) -> Record:
        if topic == "ended":
            return {"ended": all(follower.ended for follower in self._followers)}
        if topic == "account":
            return self._account(present)
        if topic == "row sums":
            return row_sums(self._first_rows, self._span, own_file=False)
        if not self._columns:
            self._begin()
        own_file = self._own_data is not None and not self._feeds[0].labelled
        return {"columns": self._columns, "own_file": own_file}

    def _begin(self) -> None:
        self._followers[0].wait(2)
        self._use_columns(self._followers[0].columns)
        self._first_rows: list[Floats] = []
        for agent, follower in enumerate(self._followers):
            self.absorb(agent, rows := follower.take())
            first = np.unique(rows[:_ROWS_COMPARED], axis=0)
            self._first_rows.append(first if len(first) == _ROWS_COMPARED else first[:0])

    def _account(self, present: Ints) -> Record:
        followers = [self._followers[agent] for agent in present]
        feeds = dict.fromkeys(follower.feed for follower in followers)
        return {
            "columns": self._columns,
            "rows": int(self._counts[present].sum()),
            "left_out": sum(follower.left_out for follower in followers),
            "gaps": sum((f.gaps for f in followers), np.zeros(len(self._columns), np.int64)),
            "tables": {feed.name: feed.table.account() for feed in feeds},
        }

    def times(self, vectors: Floats, slot: int) -> Floats:
        before = self._counts.sum()
        for agent, follower in enumerate(self._followers):
            self.absorb(agent, follower.take())
        if self._counts.sum() == before and not self._paced and not self._followers[0].ended:
            threading.Event().wait(_IDLE_SECONDS)  # Or all slots would pass before the next row.
        return self.covariances().times(vectors)


def account() -> Inquiry[tuple[Record, list[str]]]:
    """What became of the lines and columns of the present agents: as values, and in sentences."""
    answers = yield Ask("account")
    # Blocks that share a stream all report it, under one name.
    tables = {name: table for a in answers for name, table in a["tables"].items()}.values()
    gaps = np.sum([answer["gaps"] for answer in answers], axis=0)
    lines = sum((Counter(table["skipped"]) for table in tables), Counter[str]())
    accounting = {
        "rows_used": sum(answer["rows"] for answer in answers),
        "rows_with_gaps": sum(answer["left_out"] for answer in answers),
        "gaps": dict(zip(answers[0]["columns"], gaps.tolist(), strict=True)),
        "other_lines": dict(sorted(lines.items())),
        "unused_columns": {name: why for t in tables for name, why in t["unused"].items()},
        "new_logs": sum(table["restarts"] for table in tables),
    }
    notes = accounting_notes(accounting)
    if restarts := accounting["new_logs"]:
        notes.append(f"New logs that replaced earlier ones, read from their top: {restarts:,}.")
    if short := [table["short"] for table in tables if table["short"]]:
        notes.append(f"Shorter than what was read of them, so not read on: {a_few(short)}.")
    return accounting, notes
