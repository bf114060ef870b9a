"""From cells to a table: name the columns, and keep only the rows that hold data."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rootmesh.core.data.cells import Cells, split_text
from rootmesh.core.data.columns import Table
from rootmesh.core.data.layout import Layout, find_layout, fold, is_position
from rootmesh.core.data.numerals import GAP_WORDS, Numerals, among, is_number
from rootmesh.core.data.separators import find_separator, split_line
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings

_CONTEXT_ROWS = 20
_LEAD_IN = re.compile(r"^[#%/ ]*((columns?|fields) *[:=] *)?", re.IGNORECASE)
_UNIT = re.compile(r"[/°%]|^[\[(]|^deg")


class Heading:
    """A file's column names by place, which fit all its rows, including those yet to come."""

    def __init__(
        self,
        cells: Cells,
        settings: DataSettings,
        wanted: Sequence[str],
        separator: str | None = None,
        text: str = "",
    ) -> None:
        """`separator` and `text`, comments included, are those of a text file."""
        self._settings, self._separator, self._origin = settings, separator, cells.origin
        self.layout = layout = find_layout(cells, wanted, settings.missing)
        self.notes: list[str] = []
        self.first = layout.first
        self._titles = layout.first if layout.header is None else layout.header
        self._header = self._find_header(cells, layout, wanted)
        self.order = list(range(len(self._header)))
        """Where the header's columns are in the latest rows."""
        self._top = [list(filter(None, row)) for row in cells.rows(0, self.first)]
        starts = cells.lines[self.first :][: _CONTEXT_ROWS + 1].tolist() or [1]
        self._start = starts[0]
        end = starts[-1] - 1 if len(starts) > _CONTEXT_ROWS else text.count("\n")
        self._context = text.split("\n", end)[starts[0] - 1 : end]
        filled = cells.filled()[:, self.first : layout.stop].any(axis=1)
        used = np.flatnonzero(filled).tolist()
        titled = [place for place, name in enumerate(self._header) if name]
        given = settings.names
        if given and not set(map(fold, given)) <= set(map(fold, self._header)):
            self.names = self._given_names(cells, given, used)
            if titled:
                self.notes.append(f"`names` replaced the header of {cells.origin}.")
        elif titled:
            self.names = dict(enumerate(" ".join(name.split()) for name in self._header))
        else:
            # An empty column keeps its number in a log, where it is a sensor that was silent.
            width = int(np.median(cells.widths)) if len(cells) else 0
            places = range(
                min(used, default=0), max([p for p in used if p < width], default=-1) + 1
            )
            self.names = {place: str(number) for number, place in enumerate(places, 1)}

    @classmethod
    def of_text(
        cls, text: str, origin: str, settings: DataSettings, wanted: Sequence[str]
    ) -> tuple["Heading", Cells]:
        """The heading at the top of a text, and the cells below it."""
        separator, text = find_separator(text, settings.decimal)
        cells = split_text(text, origin, separator, len(settings.names or ()) or None)
        heading = cls(cells, settings, wanted, separator, text)
        return heading, heading.body(cells)

    def _find_header(self, cells: Cells, layout: Layout, wanted: Sequence[str]) -> list[str]:
        if not len(cells):
            return []
        row = layout.header
        given = set(map(fold, self._settings.names or ()))
        top = cells.rows(self.first, self.first + _CONTEXT_ROWS)
        # With no numbers to go by, the first row is the header unless `names` stands in for it.
        if row is None and not layout.numeric and given <= set(map(fold, top[0])):
            row, self.first = self.first, self.first + 1
        elif row is None and not given and _numbered_header(top, layout.numeric):
            row, self.first = self.first, self.first + 1
            self.notes.append(
                f"The whole numbers in line {cells.lines[row]} of {cells.origin} were taken as its "
                "header. If they are readings, set `names`."
            )
        if row is None:
            return self._commented_header(cells, wanted)
        header = cells.rows(row, row + 1)[0][: cells.widths[row]]
        titles = [header[place] for place in layout.numeric if place < len(header)]
        words = [title for title in titles if title and not is_number(title)]
        flawed = self._settings.names or (words and all(re.match(r"\W*\d", word) for word in words))
        if flawed and titles and 2 * sum(map(is_number, titles)) >= len(layout.numeric):
            self.first = row  # It is a row of data with a flaw, which is reported later.
            return []
        if self.first > row + 1:
            self.notes.append(
                f"Line {cells.lines[row + 1]} of {cells.origin} holds no numbers, "
                "and was taken as part of the header."
            )
        return header

    def _commented_header(self, cells: Cells, wanted: Sequence[str]) -> list[str]:
        """A comment above the rows with a name for each column. Units may follow it."""
        if self.first >= len(cells):
            return []
        width = int(cells.widths[self.first])
        names = {fold(name) for name in wanted if not is_position(name, width)}
        above = [text for line, text in cells.comments.items() if line < cells.lines[self.first]]
        headers = [
            header
            for text in reversed(above)
            for header in self._comment_fields(text, wanted)
            if len(header) == width and not any(map(is_number, header))
            if names & set(map(fold, header)) or not (wanted or self._settings.names or width < 2)
        ]

        def merit(header: list[str]) -> tuple[int, ...]:
            units = sum(bool(_UNIT.search(name)) for name in header)
            return len(names & set(map(fold, header))), len(set(header)), -units

        return max(headers, key=merit, default=[])

    def _comment_fields(self, text: str, wanted: Sequence[str]) -> list[list[str]]:
        """Ways to split a comment, since it need not have the separator of the rows."""
        if not any(text.startswith(name) for name in wanted):  # Such as "% humidity".
            text = _LEAD_IN.sub("", text)
        marks = dict.fromkeys([self._separator or ",", "," if "," in text else " "])
        return [[name.strip(", ") for name in split_line(text, mark)] for mark in marks]

    def _given_names(self, cells: Cells, given: list[str], used: list[int]) -> dict[int, str]:
        width = int(np.median(cells.widths)) if len(cells) else len(given)
        used = [place for place in used if place < width]
        if len(used) == len(given):
            return dict(zip(used, given, strict=True))
        if max(used, default=0) < len(given) <= width:
            return dict(enumerate(given))
        raise InputError(
            f"{cells.origin} has {len(used)} columns, but `names` lists {len(given)}. "
            "Give one name for each column."
        )

    def body(self, cells: Cells) -> Cells:
        """The first cells without the titles and the header."""
        cells = cells.without(np.arange(self._titles, self.first), "header")
        return cells.without(np.arange(self._titles), "title")

    def split(self, text: str, first_line: int) -> Cells:
        """The cells of further lines. The first rows show again what form they should have."""
        assert self._separator is not None
        start = first_line - len(self._context)
        text = "\n".join([*self._context, text])
        cells = split_text(text, self._origin, self._separator, len(self.names), start)
        return replace(
            cells.take(np.flatnonzero(cells.lines >= first_line)),
            skipped={line: why for line, why in cells.skipped.items() if line >= first_line},
            comments={line: text for line, text in cells.comments.items() if line >= first_line},
        )

    def table(self, cells: Cells) -> Table:
        """The table that these rows of data make."""
        cells = self._under_first_header(cells)
        self._check_shape(cells)
        stored = dict(enumerate(cells.columns))
        blank = pa.repeat("", len(cells))
        return Table(
            cells.origin,
            list(self.names.values()),
            [stored.get(place, blank) for place in self.names],
            cells.lines,
            self._settings,
            notes=list(self.notes),
            skipped=Counter(cells.skipped.values()),
            # These separators are what spreadsheets write where a point groups thousands.
            trust_points=self._separator not in (";", "\t"),
        )

    def _under_first_header(self, cells: Cells) -> Cells:
        """Joined files and restarted loggers repeat the top, perhaps in another order."""
        names = list(map(fold, self._header))
        if not (words := set(_words(names))):
            return cells

        def is_header(fields: list[str]) -> bool:
            others = set(map(fold, fields)).difference(names)
            shared = words.intersection(map(fold, fields))
            return 2 * len(shared) > len(words) and not any(map(is_number, others))

        headers = {
            line: fields
            for line, text in cells.comments.items()
            for fields in self._comment_fields(text, ())
            if line > self._start and len(fields) == len(names) and is_header(fields)
        }
        known, repeats = _words(chain(names, *self._top)), []
        suspects = np.any([among(column, known) for column in cells.columns[:3]], axis=0)
        for row in np.flatnonzero(suspects).tolist():
            (fields,) = cells.rows(row, row + 1)
            if is_header(fields):
                headers[int(cells.lines[row])] = fields
            if is_header(fields) or sorted(filter(None, fields)) in map(sorted, self._top):
                repeats.append(row)
        cells, lines = cells.without(np.array(repeats), "header"), sorted(headers)
        orders = [_places(names, headers[line], f"{cells.origin}, line {line}") for line in lines]
        orders.insert(0, self.order)
        self.order = orders[-1]
        if all(order == sorted(order) for order in orders):
            return cells
        places = np.array(orders)[np.searchsorted(lines, cells.lines)]
        stored = [*cells.columns, *[pa.repeat("", len(cells))] * (len(names) - len(cells.columns))]
        moved = [pc.choose(place, *stored) for place in places.T]
        return replace(cells, columns=[*moved, *stored[len(names) :]])

    def _check_shape(self, cells: Cells) -> None:
        """A row may lack last fields that hold words or nothing, for then no number can slip."""
        if not len(cells) or self._separator is None:
            return
        width = max(self.names, default=-1) + 1
        needed = max((place + 1 for place in self.layout.numeric if place < width), default=0)
        for place in range(max(needed, int(cells.widths.min())), min(width, len(cells.columns))):
            if Numerals(cells.columns[place]).mostly_numbers:
                needed = place + 1
        if self._separator == " ":
            needed = max((place + 1 for place, name in self.names.items() if name), default=0)
        unnamed = [place for place in range(len(cells.columns)) if place not in self.names]
        ragged = (cells.widths < needed) | cells.filled()[unnamed].any(axis=0)
        if not ragged.any():
            return
        row = int(np.argmax(ragged))
        count = int(cells.widths[row])
        remedy = "Give the row one field for each column, with NA for a gap"
        if count > width and self._separator == ",":
            remedy = 'Quote values that hold commas; for one column of them, set decimal = ","'
        raise InputError(
            f"{cells.origin}, line {cells.lines[row]}: {count} field{'s' * (count != 1)} where the "
            f"table has {width}, so it is unclear which value belongs to which column. {remedy}. "
            "If the header is at fault, set `names`."
        )


def _words(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in GAP_WORDS and not is_number(cell)]


def _places(names: list[str], header: list[str], where: str) -> list[int]:
    """Where a later header has each name of the first."""
    others = [fold(name) for place, name in enumerate(header) if name or place < len(names)]
    if sorted(names) != sorted(others):
        raise InputError(
            f"{where}: a second header names other columns than the first. "
            "Split the file there, and list the columns to use in `columns`."
        )
    pairs = zip(np.argsort(names, kind="stable"), np.argsort(others, kind="stable"), strict=True)
    return [int(place) for _, place in sorted(pairs)]


def _numbered_header(rows: list[list[str]], numeric: list[int]) -> bool:
    """Whether rising whole numbers head fractions: years, wavelengths, or pandas' 0, 1, 2."""
    places = [place for place in numeric if rows and rows[0][place]]
    if len(rows) < 3 or len(places) < 2 or not all(rows[0][place].isdecimal() for place in places):
        return False
    labels = [float(rows[0][place]) for place in places]
    rising = labels == sorted(set(labels))
    return rising and not any(
        row[place].lstrip("-").isdecimal() for row in rows[1:] for place in places
    )
