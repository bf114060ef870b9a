"""A table that is read while it is being written."""

import codecs
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rootmesh.core.data.choice import unused_columns, used_columns, wanted_names
from rootmesh.core.data.columns import Table
from rootmesh.core.data.headers import Heading
from rootmesh.core.data.layout import find_layout
from rootmesh.core.data.streams import open_stream
from rootmesh.core.data.tables import text_cells
from rootmesh.core.data.text import decode
from rootmesh.core.errors import InputError
from rootmesh.core.orders import Record
from rootmesh.core.scenario import DataSettings

_TITLE_LINES = 20
"""Until more lines than this have come, those that make no table may still be its titles."""
_LONGEST_LINE = 1 << 24
_HEAD_ROWS = 25
"""A log is known by its header and so many rows, which also show its layout to a resumed run."""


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
        self.skipped = Counter[str]()
        """The lines that gave no row, by reason."""
        self._unused: dict[str, str] = {}
        self._names: list[str] = []
        self._start_over()

    def _start_over(self) -> None:
        self.restarts = self._stream.restarts
        self._heading: Heading | None = None
        self._unfinished, self._top = b"", ""
        self._lines = self._head_lines = 0
        self._mark: str | None = None
        try:
            self._decoder = codecs.getincrementaldecoder(self._settings.encoding or "utf-8")()
        except LookupError as error:
            raise InputError(f"`encoding` is not usable: {error}") from None

    @property
    def closed(self) -> bool:
        return self._stream.closed

    def account(self) -> Record:
        skipped = self.skipped + Counter(unfinished=int(bool(self._unfinished.strip())))
        return {
            "skipped": dict(skipped),
            "unused": self._unused,
            "restarts": self.restarts,
            "short": self.origin if self._stream.catching_up and not self.closed else None,
        }

    def save(self) -> Record:
        return {
            "stream": self._stream.save(),
            "names": self._names,
            "order": self._heading and self._heading.order,
            "mark": self._mark,
            "lines": self._lines,
            "unfinished": self._unfinished,
            "decoder": self._decoder.getstate(),
            "skipped": dict(self.skipped),
            "unused": self._unused,
        }

    def restore(self, saved: Record) -> None:
        """Go on from a saved place. `columns` must be set."""
        self._stream.restore(saved["stream"])
        self._names, self.restarts = saved["names"], self._stream.restarts
        self._table_of(self._finished_lines(self._stream.head))  # This finds the layout again.
        if self._heading is not None and saved["order"]:
            self._heading.order = saved["order"]
        self._mark, self._lines = saved["mark"], saved["lines"]
        self._unfinished, self._unused = saved["unfinished"], saved["unused"]
        self._decoder.setstate(tuple(saved["decoder"]))
        self.skipped = Counter(saved["skipped"])

    def read(self) -> Table | None:
        """The rows of some newly finished lines. It never blocks."""
        was_closed = self.closed
        piece = self._stream.read()
        self.drained = not piece
        if self._stream.restarts != self.restarts:
            self.skipped += Counter(unfinished=int(bool(self._unfinished.strip())))
            self._start_over()
        text = self._finished_lines(piece)
        if not text and self.closed == was_closed:
            return None
        if (table := self._table_of(text)) is not None:
            self.skipped += table.skipped
            self._stream.cut_head(self._head_lines)
        return table

    def _table_of(self, text: str) -> Table | None:
        first_line, self._lines = self._lines + 1, self._lines + text.count("\n")
        if self._heading is None:
            return self._begin(text)
        table = self._heading.table(self._heading.split(text, self.origin, first_line))
        table.earlier_mark = self._mark
        self._mark = self._mark or table.mark
        return table

    def so_far(self) -> Iterator[Table]:
        """All rows that are finished by now."""
        while (table := self.read()) is not None or not self.drained:
            if table is not None:
                yield table

    def _finished_lines(self, piece: bytes) -> str:
        if self._settings.encoding:  # In UTF-16 a line cannot be cut off as bytes.
            try:
                piece = self._decoder.decode(piece).encode()
            except UnicodeError as error:
                raise InputError(f"{self.origin} does not fit `encoding`: {error}") from None
        content = self._unfinished + piece
        ended = self.closed and not self._stream.catching_up
        end = len(content) if ended else content.rfind(b"\n") + 1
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
            cells, separator = text_cells(self._top, self.origin, self._settings)
            layout = find_layout(cells, wanted, self._settings.missing)
            heading = Heading(cells, layout, self._settings, wanted, separator, self._top)
            numbered = [str(number) for number in range(1, len(self._names) + 1)]
            if list(heading.names.values()) == numbered:  # A logger may write its header only once.
                heading.names = dict(zip(heading.names, self._names, strict=True))
            table = heading.table(heading.body(cells))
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
        self._top, self.doubt, self._names = "", None, table.names
        self._head_lines = int(table.lines[0]) + _HEAD_ROWS
        self._unused |= unused_columns(table, columns)
        return table
