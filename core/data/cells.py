"""The cells of a text file or worksheet, before any of them has a meaning."""

import csv
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rootmesh.core import limits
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

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Ints) -> "Cells":
        columns = [column.take(rows) for column in self.columns]
        return Cells(self.origin, columns, self.lines[rows], self.widths[rows])

    def rows(self, start: int, stop: int) -> list[list[str]]:
        parts = (column[start:stop].to_pylist() for column in self.columns)
        return [list(row) for row in zip(*parts, strict=True)]

    def filled(self) -> Bools:
        """Which cells are not empty, with a row for each column."""
        masks = [flags(pc.not_equal(column, "")) for column in self.columns]
        return np.array(masks, dtype=bool).reshape(len(self.columns), len(self))

    def without_empty_rows(self) -> "Cells":
        used = self.filled().any(axis=0)
        return self if used.all() else self.take(np.flatnonzero(used))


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
    if separator == " ":
        text = single_spaced(text, width)
    sample = sample_lines(text)
    if not sample:
        return _from_rows(origin, [])
    if separator != " " and any(f'{separator} "' in line for line in sample):
        text = text.replace(f'{separator} "', f'{separator}"')  # Arrow wants the quote first.
    usual = commonest(len(split_line(line, separator)) for line in sample)
    check_width(origin, usual)
    try:
        cells = _parse(text if text.endswith("\n") else text + "\n", origin, separator, usual)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(
            f"{origin} cannot be split into fields; check its quotes: {error}"
        ) from None
    spans = np.zeros(len(cells), np.int64)
    if '"' in text and len(cells) < text.count("\n") + (not text.endswith("\n")):
        for column in cells.columns:
            spans += pc.count_substring(column, "\n").to_numpy()
    lines = first_line + np.arange(len(cells)) + np.cumsum(spans) - spans
    cells = replace(cells, lines=lines)
    _check_quotes(cells, spans, separator, usual)
    stripped = [pc.utf8_trim_whitespace(column) for column in cells.columns]
    return replace(cells, columns=stripped).without_empty_rows()


def _parse(text: str, origin: str, separator: str, usual: int) -> Cells:
    """Arrow reads the rows of the usual width, and the csv module the others."""
    odd: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = next(csv.reader([row.text], delimiter=separator), [])
        return "skip"

    labels = [str(place) for place in range(usual)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=labels, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
    )
    count = table.num_rows
    columns = [column.combine_chunks() for column in table.columns]
    if not odd:
        return Cells(origin, columns, np.arange(count), np.full(count, usual))
    others = _from_rows(origin, list(odd.values()), usual)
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


def _from_rows(origin: str, rows: Sequence[Sequence[str]], least_width: int = 0) -> Cells:
    widths = np.array([len(row) for row in rows], np.int64)
    width = int(widths.max(initial=least_width))
    check_width(origin, width)
    columns = [
        pa.array([row[place] if place < len(row) else "" for row in rows], pa.string())
        for place in range(width)
    ]
    return Cells(origin, columns, np.arange(1, len(rows) + 1), widths)


def read_sheet(
    content: bytes, origin: str, sheet: str | None, decimal: str | None
) -> tuple[Cells, list[str]]:
    """The cells of the named worksheet, or of the first that holds a table, and notes."""
    import openpyxl  # type: ignore[import-untyped]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about styles, which do not matter here.
        try:
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        except Exception as error:  # Its zip and XML layers each raise their own kinds.
            raise InputError(
                f"{origin} is not an xlsx workbook ({error}). Unpack it, or save it as xlsx or CSV."
            ) from error
        titles = ", ".join(page.title for page in book.worksheets)
        pages = [
            page
            for page in book.worksheets
            if (page.title.lower() == sheet.lower() if sheet else page.sheet_state == "visible")
        ]
        if not pages:
            raise InputError(f"{origin} has no sheet {sheet!r}. Set `sheet` to one of {titles}.")
        seen = []
        for page in pages:
            page.reset_dimensions()  # Some programs state them wrongly.
            values = list(page.iter_rows(values_only=True))
            rows = [[_spell(value, decimal or ".") for value in row] for row in values]
            seen.append((page.title, rows))
            numeric = sum(any(isinstance(value, int | float) for value in row) for row in values)
            if numeric > 1 and 2 * numeric >= sum(map(any, rows)):
                break
    title, rows = max(seen, key=lambda entry: len(entry[1]))
    cells = _from_rows(f"{origin}, sheet {title}", rows).without_empty_rows()
    # A worksheet has no short rows: its empty cells are just not stored.
    cells = replace(cells, widths=np.full(len(cells), len(cells.columns)))
    if sheet or len(book.worksheets) == 1:
        return cells, []
    return cells, [f"{origin} has the sheets {titles}; {title} was used. `sheet` picks another."]


def _spell(value: object, decimal: str) -> str:
    if isinstance(value, float):
        digits = repr(value)
        # A fourth decimal keeps a true 1.234 from looking like a group of thousands.
        padding = "0" if digits[-4:-3] == "." else ""
        return digits.replace(".", decimal) + padding
    return "" if value is None else str(value).strip()
