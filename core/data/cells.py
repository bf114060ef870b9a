"""The cells of a text file or worksheet, before any of them has a meaning."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rootmesh.core import limits
from rootmesh.core.data.comments import set_aside
from rootmesh.core.data.numerals import Strings, flags, is_number
from rootmesh.core.data.separators import SAMPLE_ROWS, commonest, single_spaced, split_line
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
    text, skipped, comments = set_aside(text, separator, first_line)
    text = single_spaced(text, width) if separator == " " else text
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ")
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append(tuple(row))  # The garbage collector stops tracking tuples of text.
            starts.append(reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"{origin} cannot be split into fields; check its quotes: {error}"
        ) from None
    cells = from_rows(origin, rows, first_line + np.array(starts[:-1], np.int64))
    usual = commonest(filter(None, cells.widths[:SAMPLE_ROWS].tolist()))
    # A stray quote swallows the rows after it, which shows as whole rows inside one cell.
    for place in np.flatnonzero(np.diff(starts) > 1):
        swallowed = (split_line(line, separator) for line in "".join(rows[place]).split("\n")[1:])
        if any(len(part) == usual and any(map(is_number, part)) for part in swallowed):
            raise InputError(
                f"{origin}, line {cells.lines[place]}: a quote opens here and takes in the rows "
                "below. Close it or remove it."
            )
    return replace(cells, skipped=skipped, comments=comments).without_empty_rows()


def from_rows(origin: str, rows: Sequence[Sequence[str]], lines: Ints | None = None) -> Cells:
    widths = np.array([len(row) for row in rows], np.int64)
    check_width(origin, int(widths.max(initial=0)))
    texts = (pa.array(column, pa.string()) for column in zip_longest(*rows, fillvalue=""))
    lines = np.arange(1, len(rows) + 1) if lines is None else lines
    return Cells(origin, list(map(pc.utf8_trim_whitespace, texts)), lines, widths)
