"""A table that is read while it is being written."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rootmesh.core.data.cells import split_text
from rootmesh.core.data.choice import used_columns, wanted_names
from rootmesh.core.data.columns import Table
from rootmesh.core.data.headers import Heading
from rootmesh.core.data.layout import find_layout
from rootmesh.core.data.separators import blank_comments
from rootmesh.core.data.streams import open_stream
from rootmesh.core.data.tables import text_cells
from rootmesh.core.data.text import decode
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings

_TITLE_LINES = 20
"""Until more lines than this have come, those that make no table may still be its titles."""
_LONGEST_LINE = 1 << 24


class LiveTable:
    def __init__(self, source: str | Path, settings: DataSettings) -> None:
        self._stream, self._settings = open_stream(source), settings
        self.origin = self._stream.origin
        self.columns: list[str] = []
        """Empty until the first row has come."""
        self.doubt: InputError | None = None
        """Why the lines so far make no table."""
        self.drained = True
        """Whether the last read found nothing new."""
        self._start_over()

    def _start_over(self) -> None:
        self._restarts = self._stream.restarts
        self._heading: Heading | None = None
        self._unfinished, self._top, self._separator = b"", "", ""
        self._lines = 0
        self._mark: str | None = None
        try:
            self._decoder = codecs.getincrementaldecoder(self._settings.encoding or "utf-8")()
        except LookupError as error:
            raise InputError(f"`encoding` is not usable: {error}") from None

    @property
    def closed(self) -> bool:
        return self._stream.closed

    def read(self) -> Table | None:
        """The rows of some newly finished lines. It never blocks."""
        was_closed = self.closed
        text = self._finished_lines()
        first_line, self._lines = self._lines + 1, self._lines + text.count("\n")
        if not text and self.closed == was_closed:
            return None
        if self._heading is None:
            return self._begin(text)
        width = len(self._heading.names)
        cells = split_text(blank_comments(text), self.origin, self._separator, width, first_line)
        table = self._heading.table(cells)
        table.earlier_mark = self._mark
        self._mark = self._mark or table.mark
        return table

    def so_far(self) -> Iterator[Table]:
        """All rows that are finished by now."""
        while (table := self.read()) is not None or not self.drained:
            if table is not None:
                yield table

    def _finished_lines(self) -> str:
        piece = self._stream.read()
        self.drained = not piece
        if self._stream.restarts != self._restarts:
            self._start_over()
        if self._settings.encoding:  # In UTF-16 a line cannot be cut off as bytes.
            try:
                piece = self._decoder.decode(piece).encode()
            except UnicodeError as error:
                raise InputError(f"{self.origin} does not fit `encoding`: {error}") from None
        content = self._unfinished + piece
        end = len(content) if self.closed else content.rfind(b"\n") + 1
        self._unfinished = content[end:]
        if len(self._unfinished) > _LONGEST_LINE:
            raise InputError(f"{self.origin} has no line ends. Write a row on each line.")
        return decode(content[:end], self.origin, "utf-8" if self._settings.encoding else None)

    def _begin(self, text: str) -> Table | None:
        """Find the layout, once the top of the text is enough to show it."""
        self._top += text
        settled = self.closed or self._lines > _TITLE_LINES
        wanted = wanted_names(self._settings)
        try:
            cells, self._separator = text_cells(self._top, self.origin, self._settings)
            layout = find_layout(cells, wanted, self._settings.missing)
            heading = Heading(cells, layout, self._settings, wanted, self._separator, self._top)
            table = heading.table(cells.take(np.arange(heading.first, len(cells))))
            if not len(table):
                return None
            columns = self.columns or used_columns(table, self._settings)
            table.numbers(columns)
        except InputError as error:
            if settled:
                raise
            self.doubt = error
            return None
        named = wanted or self._settings.names or layout.header is not None
        if not (settled or named or len(table) > 2 or 2 * len(columns) > len(table.names)):
            return None  # A title such as "Run 5" looks like a row.
        self._heading, self.columns, self._mark = heading, columns, table.mark
        self._top, self.doubt = "", None
        return table
