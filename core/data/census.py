"""What the coordinator learns about the data: summaries of columns, and never rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import is_
from typing import Any

import numpy as np
from msgspec import Struct

from rootmesh.core.data.holdings import Holdings
from rootmesh.core.data.moments import Moments, combine, measure
from rootmesh.core.data.wild import tame_cells, wild_notes
from rootmesh.core.errors import InputError
from rootmesh.core.orders import Record
from rootmesh.topologies.arrays import Floats, Ints
from rootmesh.topologies.names import a_few

_GROUP_CELLS = 1 << 20
_STRAY_ROWS = 3
_STRAY_RATIO = 100
_FILE_NOTES_SHOWN = 10


class Census(Struct, frozen=True):
    columns: list[str]
    counts: Ints
    """The rows of each agent."""
    mean: Floats
    variance: Floats
    """Of all rows pooled, divided by their number."""
    minimum: Floats
    maximum: Floats
    left_out: int
    notes: list[str]
    """Sentences for the closing summary."""
    accounting: dict[str, Any]
    """What became of every line and column, as plain values."""


def summarise(holdings: Holdings) -> Record:
    """A block's answer. An agent's entries do not depend on who shares its block."""
    sizes = np.array([len(rows) for rows in holdings.rows], np.int64)
    every, tame = [], []
    for group in _groups(holdings.rows):
        rows = group[0] if len(group) == 1 else np.concatenate(group)
        lengths = np.array([len(part) for part in group], np.int64)
        every.append(measure(rows, lengths, np.ones(rows.shape, bool)))
        chosen = tame_cells(rows, lengths)
        tame.append(every[-1] if chosen.all() else measure(rows, lengths, chosen))
    return {
        "columns": holdings.columns,
        "sizes": sizes,
        "left_out": np.asarray(holdings.left_out, np.int64),
        "gaps": np.sum([[0] * len(holdings.columns), *holdings.gaps.values()], axis=0),
        "notes": holdings.notes,
        "skipped": holdings.skipped,
        "unused": holdings.unused,
        "every": _stacked(every)._asdict(),
        "tame": None if all(map(is_, every, tame)) else _stacked(tame)._asdict(),
    }


def _groups(tables: list[Floats]) -> Iterator[list[Floats]]:
    """Runs of small tables, since a copy of all at once would double the memory."""
    starts = np.cumsum([0, *(table.size for table in tables)]) // _GROUP_CELLS
    for _, group in groupby(range(len(tables)), key=lambda i: (starts[i], starts[i + 1])):
        yield [tables[agent] for agent in group]


def _stacked(parts: Iterable[Moments]) -> Moments:
    return Moments(*map(np.concatenate, zip(*parts, strict=True)))


def pool(answers: list[Record], names: Sequence[str]) -> Census:
    """Pool the blocks' summaries. `names` are the agents of those blocks, in order."""
    counts = np.concatenate([answer["sizes"] for answer in answers])
    left_out = np.concatenate([answer["left_out"] for answer in answers])
    columns = _common_columns(answers, names)
    gaps = np.zeros(len(columns), np.int64)
    gaps += sum(np.array(a["gaps"], np.int64) for a in answers if a["left_out"].any())
    if not counts.any():
        raise InputError(_why_empty(columns, gaps, int(left_out.sum())))
    every = _join([answer["every"] for answer in answers], len(columns))
    tame = _join([answer["tame"] or answer["every"] for answer in answers], len(columns))
    pooled = combine(every)
    if not np.isfinite(pooled.squares).all():
        column = int(np.argmin(np.isfinite(pooled.squares)))
        value = max(pooled.minima[column], pooled.maxima[column], key=abs)
        raise InputError(
            f"Column {columns[column]!r} holds {float(value)!r}, which is too large to square. "
            "Rescale the column, or list the value in `missing`."
        )
    from_files = list(dict.fromkeys(note for answer in answers for note in answer["notes"]))
    if (more := len(from_files) - _FILE_NOTES_SHOWN) > 0:
        from_files[_FILE_NOTES_SHOWN:] = [f"There are {more:,} more such notes on the files."]
    # Blocks that share a table all report it, under one name.
    tables = {name: lines for answer in answers for name, lines in answer["skipped"].items()}
    accounting: dict[str, Any] = {
        "rows_used": int(counts.sum()),
        "rows_with_gaps": int(left_out.sum()),
        "gaps": dict(zip(columns, gaps.tolist(), strict=True)),
        "other_lines": dict(sorted(sum(map(Counter, tables.values()), Counter[str]()).items())),
        "unused_columns": {name: why for a in answers for name, why in a["unused"].items()},
    }
    return Census(
        accounting=accounting,
        columns=columns,
        counts=counts,
        mean=pooled.means,
        variance=pooled.squares / pooled.counts,
        minimum=pooled.minima,
        maximum=pooled.maxima,
        left_out=int(left_out.sum()),
        notes=[
            *accounting_notes(accounting),
            *from_files,
            *_agent_notes(counts, left_out, names),
            *wild_notes(every, tame, columns, names),
        ],
    )


def _common_columns(answers: list[Record], names: Sequence[str]) -> list[str]:
    columns: list[str] = []
    holder, first = "", 0
    for answer in answers:
        # A block of empty files cannot know which columns hold numbers.
        if answer["sizes"].any() or answer["left_out"].any():
            theirs = list(answer["columns"])
            if not columns:
                columns, holder = theirs, names[first]
            elif [name.casefold() for name in theirs] != [name.casefold() for name in columns]:
                raise InputError(
                    f"Agent {holder} has the columns {', '.join(columns)}, but agent "
                    f"{names[first]} has {', '.join(theirs)}. List those to use in `columns`, "
                    "which also lines them up by name."
                )
        first += len(answer["sizes"])
    return columns


def _join(parts: list[Record], width: int) -> Moments:
    def fitted(part: Record) -> Moments:
        if part["counts"].shape[1] == width:
            return Moments(**part)
        nothing = np.empty((0, width))
        return measure(nothing, np.zeros(len(part["counts"]), np.int64), nothing > 0)

    return _stacked(map(fitted, parts))


def _why_empty(columns: list[str], gaps: Ints, left_out: int) -> str:
    if not left_out:
        return "The data has no rows for these agents. Check `data` and `agent_column`."
    worst = int(np.argmax(gaps))
    return (
        f"No rows remain, because each of the {left_out:,} has a gap. Column {columns[worst]!r} "
        f"has the most, {gaps[worst]:,}. Leave it out of `columns`, or check `missing`."
    )


def accounting_notes(accounting: dict[str, Any]) -> list[str]:
    gaps, lines, unused = (accounting[key] for key in ("gaps", "other_lines", "unused_columns"))
    used, worst = accounting["rows_used"], (+Counter(gaps)).most_common()
    notes = [f"Rows used: {used:,}, with none left out."]
    if left_out := accounting["rows_with_gaps"]:
        most = f", most often in {worst[0][0]}" if worst else ""
        notes = [f"Rows used: {used:,}. Left out for a gap: {left_out:,}{most}."]
    if worst:
        notes.append(f"Gaps by column: {a_few([f'{name} {count:,}' for name, count in worst])}.")
    if set(lines) - {"header"}:
        counts = ", ".join(f"{reason} {count:,}" for reason, count in lines.items())
        notes.append(f"Other lines, not used: {counts}.")
    for reason in sorted(set(unused.values())):
        names = [name for name in unused if unused[name] == reason]
        notes.append(f"Columns not used, since they {reason}: {a_few(names)}.")
    return notes


def _agent_notes(counts: Ints, left_out: Ints, names: Sequence[str]) -> list[str]:
    notes = []
    if len(empty := np.flatnonzero(counts == 0)):
        notes.append(f"Agents without a usable row: {a_few(names, empty)}.")
    seen = counts + left_out
    typical = int(np.median(seen))
    stray = np.flatnonzero((seen > 0) & (seen <= min(_STRAY_ROWS, typical // _STRAY_RATIO)))
    if len(stray):
        notes.append(
            f"Agents with at most {_STRAY_ROWS} rows where most have about {typical:,}, so perhaps "
            f"stray names: {a_few(names, stray)}."
        )
    return notes
