"""From cells to a table: name the columns, and keep only the rows that hold data."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rootmesh.core.data.cells import Cells
from rootmesh.core.data.columns import Table
from rootmesh.core.data.layout import Layout, fold
from rootmesh.core.data.numerals import Numerals, flags, is_number
from rootmesh.core.data.separators import split_line
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings


class Heading:
    """A file's column names by place, which fit all its rows, including those yet to come."""

    def __init__(
        self,
        cells: Cells,
        layout: Layout,
        settings: DataSettings,
        wanted: Sequence[str],
        separator: str | None = None,
        text: str = "",
    ) -> None:
        """`separator` and `text`, comments included, are those of a text file."""
        self._settings, self._separator, self._numeric = settings, separator, layout.numeric
        self.notes: list[str] = []
        self.first = layout.first
        self._header = self._find_header(cells, layout, wanted, text)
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

    def _find_header(
        self, cells: Cells, layout: Layout, wanted: Sequence[str], text: str
    ) -> list[str]:
        if not len(cells):
            return []
        row = layout.header
        if row is None and not layout.numeric and self._heads_words(cells):
            row, self.first = self.first, self.first + 1
        elif (
            row is None
            and not self._settings.names
            and _numbered_header(cells.rows(self.first, self.first + 20), layout.numeric)
        ):
            row, self.first = self.first, self.first + 1
            self.notes.append(
                f"The whole numbers in line {cells.lines[row]} of {cells.origin} were taken as its "
                "header. If they are readings, set `names`."
            )
        if row is None:
            return self._commented_header(cells, wanted, text)
        header = cells.rows(row, row + 1)[0][: cells.widths[row]]
        numbers = sum(is_number(header[place]) for place in layout.numeric if place < len(header))
        if self._settings.names and 2 * numbers >= len(layout.numeric) > 0:
            self.first = row  # It is a row of data with a flaw, which is reported later.
            return []
        if self.first > row + 1:
            self.notes.append(
                f"Line {cells.lines[row + 1]} of {cells.origin} holds no numbers, "
                "and was taken as part of the header."
            )
        return header

    def _heads_words(self, cells: Cells) -> bool:
        """With no numbers to go by, the first row is the header unless `names` stands in for it."""
        first = map(fold, cells.rows(self.first, self.first + 1)[0])
        return set(map(fold, self._settings.names or ())) <= set(first)

    def _commented_header(self, cells: Cells, wanted: Sequence[str], text: str) -> list[str]:
        """A header behind a comment sign, as NumPy writes it."""
        if self._separator is None or self.first >= len(cells):
            return []
        above = int(cells.lines[self.first]) - 1
        for line in reversed(text.split("\n", above)[:above]):
            if not any(line.startswith(name) for name in wanted):  # Such as "% humidity".
                line = line.lstrip("#%/ ")
            header = [name.strip() for name in split_line(line, self._separator)]
            if len(header) != cells.widths[self.first] or any(map(is_number, header)):
                continue
            if set(map(fold, wanted)) & set(map(fold, header)):
                return header
            if not wanted and not self._settings.names and self._separator != " " and header[1:]:
                return header
        return []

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

    def table(self, cells: Cells) -> Table:
        """The table that these rows of data make."""
        cells = self._without_repeated_headers(cells)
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
            # These separators are what spreadsheets write where a point groups thousands.
            trust_points=self._separator not in (";", "\t"),
        )

    def _without_repeated_headers(self, cells: Cells) -> Cells:
        """Joined files and restarted loggers repeat the header."""
        if all(not name or is_number(name) for name in self._header):
            return cells
        same = np.ones(len(cells), bool)
        for column, name in zip(cells.columns, self._header, strict=False):
            same &= flags(pc.equal(column, name))
            if not same.any():
                return cells
        return cells.take(np.flatnonzero(~same))

    def _check_shape(self, cells: Cells) -> None:
        """A row may lack last fields that hold words or nothing, for then no number can slip."""
        if not len(cells) or self._separator is None:
            return
        width = max(self.names, default=-1) + 1
        needed = max((place + 1 for place in self._numeric if place < width), default=0)
        for place in range(max(needed, int(cells.widths.min())), min(width, len(cells.columns))):
            if Numerals(cells.columns[place]).mostly_numbers:
                needed = place + 1
        if self._separator == " ":
            needed = max((place + 1 for place, name in self.names.items() if name), default=0)
        ragged = (cells.widths < needed) | cells.filled()[width:].any(axis=0)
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


def _numbered_header(rows: list[list[str]], numeric: list[int]) -> bool:
    """Whether rising whole numbers head fractions: years, wavelengths, or pandas' 0, 1, 2."""
    places = [place for place in numeric if rows and rows[0][place]]
    if len(rows) < 3 or len(places) < 2 or not all(rows[0][place].isdecimal() for place in places):
        return False
    labels = [int(rows[0][place]) for place in places]
    rising = labels == sorted(set(labels))
    return rising and not any(
        row[place].lstrip("-").isdecimal() for row in rows[1:] for place in places
    )
