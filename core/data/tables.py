"""Tables from files and from Python objects."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from rootmesh.core.data.cells import Cells
from rootmesh.core.data.columns import Table, WholeFile
from rootmesh.core.data.headers import Heading
from rootmesh.core.data.layout import find_stop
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
            heading = Heading(cells, settings, wanted)
            heading.notes += notes
            yield _last_piece(heading.body(cells), heading, settings)
        else:
            line, size = 1, -1 if whole else PIECE_BYTES
            for text, last in text_pieces(file, origin, settings.encoding, size):
                if line == 1:
                    heading, cells = Heading.of_text(text, origin, settings, wanted)
                    _refuse_prose(cells, heading)
                else:
                    cells = heading.split(text, line)
                table = _last_piece(cells, heading, settings) if last else heading.table(cells)
                table.whole_file = WholeFile if last and line == 1 else whole_file
                yield table
                line += text.count("\n")


def form_of(content: bytes, origin: object) -> bytes:
    """The first bytes, which tell Parquet and xlsx from text."""
    if content.startswith(_OLD_OFFICE):
        raise InputError(
            f"{origin} is a workbook in Excel's old .xls format, or one with a password. "
            "Save it as xlsx or CSV, without a password."
        )
    return content[:4]


def _refuse_prose(cells: Cells, heading: Heading) -> None:
    alike = np.count_nonzero(cells.widths == heading.layout.width)
    if heading.layout.numeric and len(cells) + heading.first > 4 * alike and len(cells) > 3 * alike:
        raise InputError(
            f"{cells.origin} is not a table: few of its lines have the same number of fields. "
            "If it only describes the data, make `data` leave it out."
        )


def _last_piece(cells: Cells, heading: Heading, settings: DataSettings) -> Table:
    """The end of a table, where footnotes and totals may be."""
    layout = heading.layout
    stop = find_stop(cells, 0, layout.numeric, layout.width) if layout.numeric else len(cells)
    if stop < len(cells):
        heading.notes.append(
            f"The text from line {cells.lines[stop]} of {cells.origin} on was taken as a footnote."
        )
    cells = cells.without(np.arange(stop, len(cells)), "footnote")
    return heading.table(without_totals(cells, settings))
