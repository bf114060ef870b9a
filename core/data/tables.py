"""Tables from files and from Python objects."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from rootmesh.core.data.cells import Cells, split_text
from rootmesh.core.data.columns import Table, WholeFile
from rootmesh.core.data.headers import Heading
from rootmesh.core.data.layout import Layout, find_layout, find_stop
from rootmesh.core.data.separators import find_separator
from rootmesh.core.data.text import opened, text_pieces
from rootmesh.core.data.totals import without_totals
from rootmesh.core.data.typed_tables import from_object, read_parquet
from rootmesh.core.data.workbooks import read_sheet
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings

PARQUET, ZIP, _OLD_OFFICE = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
PIECE_BYTES = 1 << 21


def read_table(
    source: object, settings: DataSettings, wanted: Sequence[str] = (), origin: str = "the data"
) -> Table:
    """A file, DataFrame or array. `wanted` names help to tell the header from titles."""
    (table,) = read_pieces(source, settings, wanted, origin, whole=True)
    return table


def read_pieces(
    source: object, settings: DataSettings, wanted: Sequence[str], origin: str, whole: bool = False
) -> Iterator[Table]:
    """The same in pieces, so that only a part of a long text is in memory at a time."""
    if not isinstance(source, str | os.PathLike):
        yield from_object(source, settings, origin)
        return

    @cache
    def whole_file() -> WholeFile:
        mark, numeric = None, set[str]()
        for piece in read_pieces(source, settings, wanted, origin):
            piece.whole_file = WholeFile
            mark, numeric = mark or piece.mark, numeric.union(piece.numeric_names())
        return WholeFile(mark, frozenset(numeric))

    origin = str(source)
    with opened(Path(source)) as file:
        if (form := form_of(file.peek(4), origin)) == PARQUET:
            yield from_object(read_parquet(file.read(), origin), settings, origin)
        elif form == ZIP:
            cells, notes = read_sheet(file.read(), origin, settings.sheet, settings.decimal)
            layout = find_layout(cells, wanted, settings.missing)
            heading = Heading(cells, layout, settings, wanted)
            heading.notes += notes
            yield _last(heading.body(cells), heading, layout, settings)
        else:
            pieces = text_pieces(file, origin, settings.encoding, PIECE_BYTES)
            if whole:
                pieces = iter([("".join(text for text, _ in pieces), True)])
            for table, alone in _from_text(pieces, origin, settings, wanted):
                table.whole_file = WholeFile if alone else whole_file
                yield table


def form_of(content: bytes, origin: object) -> bytes:
    """The first bytes, which tell Parquet and xlsx from text."""
    if content.startswith(_OLD_OFFICE):
        raise InputError(
            f"{origin} is a workbook in Excel's old .xls format, or one with a password. "
            "Save it as xlsx or CSV, without a password."
        )
    return content[:4]


def text_cells(text: str, origin: str, settings: DataSettings) -> tuple[Cells, str]:
    """The cells of a text, and their separator."""
    separator, text = find_separator(text, settings.decimal)
    width = len(settings.names) if settings.names else None
    return split_text(text, origin, separator, width), separator


def _from_text(
    pieces: Iterable[tuple[str, bool]], origin: str, settings: DataSettings, wanted: Sequence[str]
) -> Iterator[tuple[Table, bool]]:
    """A table for each piece, and whether it is the only one."""
    line = 1
    for text, last in pieces:
        if line == 1:
            cells, separator = text_cells(text, origin, settings)
            layout = find_layout(cells, wanted, settings.missing)
            _refuse_prose(cells, layout)
            heading = Heading(cells, layout, settings, wanted, separator, text)
            cells = heading.body(cells)
        else:
            cells = heading.split(text, origin, line)
        table = _last(cells, heading, layout, settings) if last else heading.table(cells)
        yield table, last and line == 1
        line += text.count("\n")


def _refuse_prose(cells: Cells, layout: Layout) -> None:
    alike = np.count_nonzero(cells.widths[layout.first :] == layout.width)
    if layout.numeric and len(cells) > 4 * alike and len(cells) - layout.first > 3 * alike:
        raise InputError(
            f"{cells.origin} is not a table: few of its lines have the same number of fields. "
            "If it only describes the data, make `data` leave it out."
        )


def _last(cells: Cells, heading: Heading, layout: Layout, settings: DataSettings) -> Table:
    """The end of a table, where footnotes and totals may be."""
    stop = find_stop(cells, 0, layout.numeric, layout.width) if layout.numeric else len(cells)
    if stop < len(cells):
        heading.notes.append(
            f"The text from line {cells.lines[stop]} of {cells.origin} on was taken as a footnote."
        )
    cells = cells.without(np.arange(stop, len(cells)), "footnote")
    readings = without_totals(cells, layout.numeric, settings)
    table = heading.table(readings)
    table.skipped["totals"] = len(cells) - len(readings)
    return table
