"""The cells of a text file or worksheet, before any of them has a meaning."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rootmesh.arrays import Bools, Ints
from rootmesh.data.tables import separators
from rootmesh.data.tables.numerals import is_number
from rootmesh.data.tables.separators import COMMENT_LINE, SAMPLE_ROWS, sample_lines, split_line
from rootmesh.errors import InputError
from rootmesh.schema import limits

_ByLine = dict[int, str]
_STRAY_QUOTE = "a quote opens here and takes in the rows below. Close it or remove it."


@dataclass(frozen=True)
class Cells:
    """Stripped text by column, with short rows padded and empty ones left out."""

    origin: str
    columns: list[pa.Array]
    lines: Ints
    """Each row's line number."""
    widths: Ints
    """How many fields each row had."""
    skipped: _ByLine = field(default_factory=dict)
    """The reason for each line that is no row."""
    comments: _ByLine = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Ints) -> "Cells":
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows], widths=self.widths[rows])

    def without(self, rows: Sequence[int], reason: str) -> "Cells":
        """The other rows. These are counted as skipped."""
        if not rows:
            return self
        skipped = dict.fromkeys(self.lines[list(rows)].tolist(), reason) | self.skipped
        return replace(self.take(np.delete(np.arange(len(self)), rows)), skipped=skipped)

    def column(self, place: int) -> pa.Array:
        return self.columns[place] if place < len(self.columns) else pa.repeat("", len(self))

    def rows(self, start: int, stop: int) -> list[list[str]]:
        parts = (column[start:stop].to_pylist() for column in self.columns)
        return [list(row) for row in zip(*parts, strict=True)]

    def filled(self) -> Bools:
        """Which cells are not empty, with a row for each column."""
        masks = [np.asarray(pc.not_equal(column, "")) for column in self.columns]
        return np.array(masks, dtype=bool).reshape(len(self.columns), len(self))


def check_width(origin: str, width: int) -> None:
    if width > limits.COLUMNS:
        raise InputError(
            f"{origin} has {width:,} columns, and the limit is {limits.COLUMNS:,}. "
            "Keep only those you need, with a row for each observation."
        )


def wrong_names(origin: str, width: int, names: list[str]) -> InputError:
    return InputError(f"{origin} has {width} columns, but `names` lists {len(names)}. Name each.")


def split_text(
    text: str, origin: str, separator: str, width: int | None = None, first_line: int = 1
) -> Cells:
    """Cut text into cells. `width` is the number of columns, if it is known."""
    text, skipped, comments = _blank_non_rows(text, separator, first_line)
    text = separators.single_spaced(text, width) if separator == " " else text
    plain = text.removesuffix("\n").split("\n") if separator in text and '"' not in text else []
    if plain and max(map(len, plain)) <= csv.field_size_limit():
        # Without quotes a line is a row, and Arrow splits those much faster than `csv` does.
        rows, lines = pc.split_pattern(plain, separator), first_line + np.arange(len(plain))
    else:
        rows, lines = _split_quoted(text, origin, separator, first_line)
    cells = from_rows(origin, rows, lines)
    return replace(cells, skipped=cells.skipped | skipped, comments=comments)


def _split_quoted(
    text: str, origin: str, separator: str, first_line: int
) -> tuple[list[tuple[str, ...]], Ints]:
    """The rows, and the line on which each begins."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ")
    rows, lines = [], [first_line]
    try:
        for row in reader:
            rows.append(tuple(row))  # The garbage collector stops tracking tuples of text.
            lines.append(first_line + reader.line_num)
    except csv.Error:  # The field has outgrown the module's limit.
        raise InputError(f"{origin}, line {lines[-1]}: {_STRAY_QUOTE}") from None
    usual = separators.commonest(filter(None, map(len, rows[:SAMPLE_ROWS])))
    # A stray quote swallows the rows after it, which shows as whole rows inside one cell.
    for place in np.flatnonzero(np.diff(lines) > 1):
        swallowed = (split_line(line, separator) for line in "".join(rows[place]).split("\n")[1:])
        if any(len(part) == usual and any(map(is_number, part)) for part in swallowed):
            raise InputError(f"{origin}, line {lines[place]}: {_STRAY_QUOTE}")
    return rows, np.array(lines[:-1], np.int64)


def from_rows(origin: str, rows: Sequence[Sequence[str]], lines: Ints | None = None) -> Cells:
    table = rows if isinstance(rows, pa.Array) else pa.array(rows, pa.list_(pa.string()))
    widths = np.diff(starts := table.offsets.to_numpy().astype(np.int64))
    check_width(origin, width := int(widths.max(initial=0)))
    fields = pc.utf8_trim_whitespace(table.values)
    places = (pa.array(starts[:-1] + n, mask=widths <= n) for n in range(width))
    lines = np.arange(1, len(rows) + 1) if lines is None else lines
    cells = Cells(origin, [fields.take(at).fill_null("") for at in places], lines, widths)
    return cells.without(np.flatnonzero(~cells.filled().any(axis=0)).tolist(), "empty")


def _blank_non_rows(text: str, separator: str, first: int) -> tuple[str, _ByLine, _ByLine]:
    """Blank out comments and lines damaged by NULs. Also gives the reasons and comments by line.

    A line that starts with a comment sign is kept if it looks like a row with a label such as #12.
    """
    plain = separators.blank_comments(text)
    if len(plain) == len(text) and "\0" not in text:
        return text, {}, {}
    sample = sample_lines(plain) or sample_lines(text)
    sample = [line for line in sample if "\0" not in line]
    rows = [split_line(line, separator) for line in sample[len(sample) // 2 :]]
    widths = set(map(len, rows))
    starts = set(re.findall(rf"(?m)^ *([^\n{re.escape(separator)}]+)", plain))
    forms = set(map(_form, starts))
    inner = {cell.strip() for row in rows for cell in row[1:]}

    def is_row(line: str) -> bool:
        label, *rest = (cell.strip() for cell in split_line(line, separator))
        bare = label.lstrip("#%/")
        # If the label without its sign looks like the other labels, the row was commented out.
        if not rest or len(rest) + 1 not in widths or not bare or _form(bare) in forms:
            return False
        if bare.startswith(" ") and text.find(label) == text.rfind(label):
            return False  # "# text" is a remark, unless it recurs as a label would.
        numbered = 2 * sum(is_number(row[0].strip()) for row in rows) > len(rows)
        return not numbered and (label in inner or bare.isdecimal() or any(map(is_number, rest)))

    lines, reasons, comments = text.split("\n"), {}, {}
    for number, line in enumerate(lines, first):
        if "\0" in line:  # A logger that starts again appends a whole row to the damage.
            after = line.rpartition("\0")[2]
            whole = len(split_line(after, separator)) in widths and not COMMENT_LINE.match(after)
            lines[number - first], reasons[number] = after if whole else "", "damaged"
        elif COMMENT_LINE.match(line) and not is_row(line):
            lines[number - first], reasons[number], comments[number] = "", "comment", line
    return "\n".join(lines), reasons, comments


def _form(label: str) -> str:
    """A label without its digits, so that any two dates or serial numbers are alike."""
    return re.sub(r"\d+", "0", label.strip(' "'))
