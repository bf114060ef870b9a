"""Tables from files and from Python objects."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from rootmesh.core.data.cells import Cells, check_width, read_sheet, split_text
from rootmesh.core.data.columns import Table, typed_column
from rootmesh.core.data.headers import Heading
from rootmesh.core.data.layout import find_layout, without_titles
from rootmesh.core.data.numerals import Numerals, complaint, evident_mark, settle_mark
from rootmesh.core.data.separators import blank_comments, find_separator
from rootmesh.core.data.text import decode, read_bytes
from rootmesh.core.data.totals import without_totals
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings
from rootmesh.topologies.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"


def read_table(
    source: object, settings: DataSettings, wanted: Sequence[str] = (), origin: str = "the data"
) -> Table:
    """A file, DataFrame or array. `wanted` names help to tell the header from titles."""
    if not isinstance(source, str | os.PathLike):
        return _from_object(source, settings, origin)
    origin = str(source)
    content = read_bytes(Path(source))
    if content.startswith(_PARQUET):
        return _from_parquet(content, settings, origin)
    separator, text, notes = None, "", list[str]()
    if content.startswith(_ZIP):
        cells, notes = read_sheet(content, origin, settings.sheet, settings.decimal)
    else:
        text = decode(content, origin, settings.encoding)
        cells, separator = text_cells(text, origin, settings)
    layout = find_layout(cells, wanted, settings.missing)
    heading = Heading(cells, layout, settings, wanted, separator, text)
    body = cells.take(np.arange(heading.first, layout.stop))
    table = heading.table(without_totals(body, layout.numeric, settings))
    table.notes += notes
    if layout.stop < len(cells):
        table.notes.append(
            f"The text from line {cells.lines[layout.stop]} of {cells.origin} on "
            "was taken as a footnote."
        )
    return table


def text_cells(text: str, origin: str, settings: DataSettings) -> tuple[Cells, str]:
    """The cells of a text, and their separator."""
    separator, text = find_separator(blank_comments(text), settings.decimal)
    width = len(settings.names) if settings.names else None
    return split_text(text, origin, separator, width), separator


def read_fields(path: str | Path) -> "pd.DataFrame":
    """A file's cells as text, indexed by line number. A header, if any, is the first row."""
    import pandas as pd

    content = read_bytes(Path(path))
    if content.startswith(_PARQUET):
        table = _from_parquet(content, DataSettings(), str(path))
        columns = [
            pa.concat_arrays([pa.array([name]), pa.array(column, from_pandas=True).cast("string")])
            for name, column in zip(table.names, table.columns, strict=True)
        ]
        columns, lines = [column.fill_null("") for column in columns], np.arange(len(table) + 1) + 1
    else:
        if content.startswith(_ZIP):
            cells, _ = read_sheet(content, str(path), None, None)
        else:
            cells, _ = text_cells(decode(content, str(path), None), str(path), DataSettings())
        cells = without_titles(cells)
        used = np.flatnonzero(cells.filled().any(axis=1))
        columns, lines = [cells.columns[place] for place in used], cells.lines
    frame = pd.DataFrame({place: column.to_pandas() for place, column in enumerate(columns)})
    frame.index = pd.Index(lines)
    # Columns inherit this, so that one of them can settle another's decimal mark.
    frame.attrs["decimal"] = evident_mark(columns)
    return frame


def to_numbers(series: "pd.Series[Any]", path: str | Path) -> Floats:
    """A column from `read_fields` as numbers, with NaN for gaps."""
    numerals = Numerals(pa.array(series.to_numpy(object), pa.string()))

    def ambiguous(row: int) -> InputError:
        return InputError(
            f"{path}, line {series.index[row]}: {series.iloc[row]!r} may have decimals or a group "
            "of thousands. Write it with a decimal point and without grouping."
        )

    mark = settle_mark(numerals, lambda: series.attrs.get("decimal"), True, ambiguous)
    if (row := numerals.first_unreadable(mark)) is not None:
        raise InputError(
            f"{path}, line {series.index[row]}: {complaint(series.iloc[row], mark)}. Correct it."
        )
    return numerals.values(mark)


def _from_parquet(content: bytes, settings: DataSettings, origin: str) -> Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_width(origin, len(file.schema_arrow))
        stored = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{origin} is a damaged Parquet file: {error}") from error
    names = [name for name in stored.column_names if not name.startswith("__index_level_")]
    columns = [typed_column(stored[name].combine_chunks()) for name in names]
    return _typed_table(origin, names, columns, settings)


def _from_object(source: Any, settings: DataSettings, origin: str) -> Table:
    if hasattr(source, "to_frame"):
        source = source.to_frame()
    if hasattr(source, "iloc"):
        if settings.agent_column and settings.agent_column in source.index.names:
            source = source.reset_index(settings.agent_column, allow_duplicates=True)
        check_width(origin, source.shape[1])
        columns = [_from_series(series) for _, series in source.items()]
        return _typed_table(origin, [str(name).strip() for name in source], columns, settings)
    if getattr(getattr(source, "dtype", None), "names", None):
        import pandas as pd

        return _from_object(pd.DataFrame(source), settings, origin)
    try:
        if np.iscomplexobj(source):
            raise TypeError("its numbers are complex")
        if isinstance(source, np.ma.MaskedArray):
            source = np.where(np.ma.getmaskarray(source), np.nan, source.data)
        matrix = np.asarray(source, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{origin} is not a file name, DataFrame or array of numbers: {error}"
        ) from None
    if matrix.ndim not in (1, 2):
        raise InputError(f"{origin} has shape {matrix.shape}; give a row for each observation.")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    check_width(origin, matrix.shape[1])
    names = [str(place + 1) for place in range(matrix.shape[1])]
    return _typed_table(origin, names, list(matrix.T), settings)


def _from_series(series: "pd.Series[Any]") -> Any:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return series.to_numpy()
    try:
        column = pa.array(series, from_pandas=True)
    except pa.ArrowException:  # Numbers and text in one column.
        column = pa.array(series.map(str, na_action="ignore"), from_pandas=True)
    return typed_column(column.combine_chunks() if hasattr(column, "chunks") else column)


def _typed_table(
    origin: str, names: list[str], columns: list[Any], settings: DataSettings
) -> Table:
    if settings.names and not set(settings.names) <= set(names):
        if len(settings.names) != len(names):
            raise InputError(
                f"{origin} has {len(names)} columns, but `names` lists {len(settings.names)}. "
                "Give one name for each column."
            )
        names = settings.names
    rows = np.arange(1, len(columns[0]) + 1 if columns else 1)
    return Table(origin, names, columns, rows, settings, unit="row")
