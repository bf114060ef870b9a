"""Tables whose columns have types: Parquet files, DataFrames and arrays."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rootmesh.core.data.cells import check_width
from rootmesh.core.data.columns import Table
from rootmesh.core.data.numerals import Strings
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings

if TYPE_CHECKING:
    import pandas as pd


def read_parquet(content: bytes, origin: str) -> "pd.DataFrame":
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_width(origin, len(file.schema_arrow))
        frame: pd.DataFrame = file.read().to_pandas()
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{origin} is a damaged Parquet file: {error}") from error
    stored = [name for name in frame.index.names if name in file.schema_arrow.names]
    return frame.reset_index(stored) if stored else frame


def from_object(source: Any, settings: DataSettings, origin: str) -> Table:
    if hasattr(source, "to_frame"):
        source = source.to_frame()
    elif getattr(getattr(source, "dtype", None), "names", None):
        import pandas as pd

        source = pd.DataFrame(source)
    if hasattr(source, "iloc"):
        if settings.agent_column and settings.agent_column in source.index.names:
            source = source.reset_index(settings.agent_column, allow_duplicates=True)
        check_width(origin, source.shape[1])
        columns = [_from_series(series) for _, series in source.items()]
        return _table(origin, [str(name).strip() for name in source], columns, settings)
    try:
        if np.iscomplexobj(source):
            raise TypeError("its numbers are complex")
        if isinstance(source, np.ma.MaskedArray):
            source = np.where(np.ma.getmaskarray(source), np.nan, source.data)
        matrix = np.asarray(source.toarray() if hasattr(source, "toarray") else source, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{origin} is not a file name, DataFrame or array of numbers: {error}"
        ) from None
    if matrix.ndim not in (1, 2):
        raise InputError(f"{origin} has shape {matrix.shape}; give a row for each observation.")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    check_width(origin, matrix.shape[1])
    names = [str(place + 1) for place in range(matrix.shape[1])]
    return replace(_table(origin, names, list(matrix.T), settings), is_array=True)


def _from_series(series: "pd.Series[Any]") -> Strings | NDArray[Any]:
    if series.dtype == "category" or hasattr(series, "sparse"):
        series = series.astype(object).infer_objects()
    if series.dtype.kind in "biuf":
        exact = series.dtype.kind in "iu" and not series.hasnans  # Agents may have long numbers.
        return series.to_numpy() if exact else series.to_numpy(float, na_value=np.nan)
    # As text, dates, periods and durations cannot pass for readings.
    texts = (series.map(str) if series.dtype == object else series.astype(str)).to_numpy(object)
    return pc.utf8_trim_whitespace(
        pa.array(texts, pa.string(), mask=series.isna().to_numpy()).fill_null("")
    )


def _table(origin: str, names: list[str], columns: list[Any], settings: DataSettings) -> Table:
    if settings.names and not set(settings.names) <= set(names):
        if len(settings.names) != len(names):
            raise InputError(
                f"{origin} has {len(names)} columns, but `names` lists {len(settings.names)}. "
                "Give one name for each column."
            )
        names = settings.names
    rows = np.arange(1, len(columns[0]) + 1 if columns else 1)
    return Table(origin, names, columns, rows, settings, unit="row")
