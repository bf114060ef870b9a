"""The cells of a text file or worksheet, before any of them has a meaning."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rootmesh.arrays import Bools, Ints
from rootmesh.data.tables import separators
from rootmesh.data.tables.numerals import is_number
from rootmesh.data.tables.separators import SAMPLE_ROWS, SIGNED, sample_lines, split_line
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
    text, skipped, comments = _set_aside(text, separator, first_line)
    text = separators.single_spaced(text, width) if separator == " " else text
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
    cells = from_rows(origin, rows, np.array(lines[:-1], np.int64))
    return replace(cells, skipped=cells.skipped | skipped, comments=comments)


def from_rows(origin: str, rows: Sequence[Sequence[str]], lines: Ints | None = None) -> Cells:
    widths = np.array([len(row) for row in rows], np.int64)
    check_width(origin, int(widths.max(initial=0)))
    texts = (pa.array(column, pa.string()) for column in zip_longest(*rows, fillvalue=""))
    lines = np.arange(1, len(rows) + 1) if lines is None else lines
    cells = Cells(origin, list(map(pc.utf8_trim_whitespace, texts)), lines, widths)
    return cells.without(np.flatnonzero(~cells.filled().any(axis=0)).tolist(), "empty")


def _set_aside(text: str, separator: str, first: int) -> tuple[str, _ByLine, _ByLine]:
    """The text without comments and what a power cut left; the reasons; and the comments.

    A line with a sign is a row if it has the form of one, and the sign belongs to its label.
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
        # Where the rest is like the other labels, the sign was put in front to disable a row.
        if not rest or len(rest) + 1 not in widths or not bare or _form(bare) in forms:
            return False
        if bare.startswith(" ") and text.find(label) == text.rfind(label):
            return False  # A space follows the sign of a remark, and a label comes again.
        numbered = 2 * sum(is_number(row[0].strip()) for row in rows) > len(rows)
        return not numbered and (label in inner or bare.isdecimal() or any(map(is_number, rest)))

    lines, reasons, comments = text.split("\n"), {}, {}
    for number, line in enumerate(lines, first):
        if "\0" in line:  # A logger that starts again appends a whole row to the damage.
            after = line.rpartition("\0")[2]
            whole = len(split_line(after, separator)) in widths and not SIGNED.match(after)
            lines[number - first], reasons[number] = after if whole else "", "damaged"
        elif SIGNED.match(line) and not is_row(line):
            lines[number - first], reasons[number], comments[number] = "", "comment", line
    return "\n".join(lines), reasons, comments


def _form(label: str) -> str:
    """A label without its digits, so that any two dates or serial numbers are alike."""
    return re.sub(r"\d+", "0", label.strip(' "'))
