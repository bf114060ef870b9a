"""The cells of a text file or worksheet, before any of them has a meaning."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rootmesh.core import limits
from rootmesh.core.data.comments import set_aside
from rootmesh.core.data.numerals import Strings, flags, is_number
from rootmesh.core.data.separators import commonest, sample_lines, single_spaced, split_line
from rootmesh.core.errors import InputError
from rootmesh.topologies.arrays import Bools, Ints


@dataclass(frozen=True)
class Cells:
    """Stripped text by column, with short rows padded."""

    origin: str
    columns: list[Strings]
    lines: Ints
    """Each row's line number."""
    widths: Ints
    """How many fields each row had."""
    skipped: dict[int, str] = field(default_factory=dict)
    """The reason for each line that is no row."""
    comments: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Ints) -> "Cells":
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows], widths=self.widths[rows])

    def without(self, rows: Ints, reason: str) -> "Cells":
        """The other rows. These are counted as skipped."""
        if not len(rows):
            return self
        kept = self.take(np.delete(np.arange(len(self)), rows))
        return replace(
            kept, skipped=dict.fromkeys(self.lines[rows].tolist(), reason) | self.skipped
        )

    def rows(self, start: int, stop: int) -> list[list[str]]:
        parts = (column[start:stop].to_pylist() for column in self.columns)
        return [list(row) for row in zip(*parts, strict=True)]

    def filled(self) -> Bools:
        """Which cells are not empty, with a row for each column."""
        masks = [flags(pc.not_equal(column, "")) for column in self.columns]
        return np.array(masks, dtype=bool).reshape(len(self.columns), len(self))

    def without_empty_rows(self) -> "Cells":
        empty = np.flatnonzero(~self.filled().any(axis=0))
        return self.without(empty, "empty")


def check_width(origin: str, width: int) -> None:
    if width > limits.COLUMNS:
        raise InputError(
            f"{origin} has {width:,} columns, and the limit is {limits.COLUMNS:,}. "
            "Keep only those you need, with a row for each observation."
        )


def split_text(
    text: str, origin: str, separator: str, width: int | None = None, first_line: int = 1
) -> Cells:
    """Cut text into cells. `width` is the number of columns, if it is known."""
    text += "\n" if text and not text.endswith("\n") else ""
    text, skipped, comments = set_aside(text, separator, first_line)
    if separator == " ":
        text = single_spaced(text, width)
    sample = sample_lines(text)
    if separator != " " and any(f'{separator} "' in line for line in sample):
        text = text.replace(f'{separator} "', f'{separator}"')  # Arrow wants the quote first.
    usual = commonest(len(split_line(line, separator)) for line in sample)
    check_width(origin, usual)
    try:
        cells = _parse(text, origin, separator, usual) if text else from_rows(origin, [])
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(
            f"{origin} cannot be split into fields; check its quotes: {error}"
        ) from None
    spans = np.zeros(len(cells), np.int64)
    if '"' in text and len(cells) < text.count("\n"):
        for column in cells.columns:
            spans += pc.count_substring(column, "\n").to_numpy()
    lines = first_line + np.arange(len(cells)) + np.cumsum(spans) - spans
    cells = replace(cells, lines=lines, skipped=skipped, comments=comments)
    _check_quotes(cells, spans, separator, usual)
    stripped = [pc.utf8_trim_whitespace(column) for column in cells.columns]
    return replace(cells, columns=stripped).without_empty_rows()


def _parse(text: str, origin: str, separator: str, usual: int) -> Cells:
    """Arrow reads the rows of the usual width, and the csv module the others."""
    odd: dict[int, list[str]] = {}

    def keep_odd(row: Any) -> str:
        odd[row.number - 1] = next(csv.reader([row.text], delimiter=separator), [])
        return "skip"

    labels = [str(place) for place in range(usual)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=labels, use_threads=False, block_size=1 << 22),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=keep_odd,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
    )
    count = table.num_rows
    columns = [column.combine_chunks() for column in table.columns]
    if not odd:
        return Cells(origin, columns, np.arange(count), np.full(count, usual))
    others = from_rows(origin, list(odd.values()), usual)
    columns += [pa.repeat("", count)] * (len(others.columns) - usual)
    joined = [pa.concat_arrays(pair) for pair in zip(columns, others.columns, strict=True)]
    places = np.concatenate([np.delete(np.arange(count + len(odd)), list(odd)), list(odd)])
    widths = np.concatenate([np.full(count, usual), others.widths])
    return Cells(origin, joined, places, widths).take(np.argsort(places))


def _check_quotes(cells: Cells, spans: Ints, separator: str, usual: int) -> None:
    """A stray quote swallows the rows after it, which shows as whole rows inside one cell."""
    for row in np.flatnonzero(spans).tolist():
        inner = "".join(cells.rows(row, row + 1)[0]).split("\n")[1:]
        swallowed = (split_line(line, separator) for line in inner)
        if any(len(part) == usual and any(map(is_number, part)) for part in swallowed):
            raise InputError(
                f"{cells.origin}, line {cells.lines[row]}: a quote opens here and takes in the "
                "rows below. Close it or remove it."
            )


def from_rows(origin: str, rows: Sequence[Sequence[str]], least_width: int = 0) -> Cells:
    widths = np.array([len(row) for row in rows], np.int64)
    width = int(widths.max(initial=least_width))
    check_width(origin, width)
    columns = [
        pa.array([row[place] if place < len(row) else "" for row in rows], pa.string())
        for place in range(width)
    ]
    return Cells(origin, columns, np.arange(1, len(rows) + 1), widths)
