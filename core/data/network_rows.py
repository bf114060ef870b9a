"""Reading networks that come as rows: edges, positions, measured links and contacts."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rootmesh.core.data.tables import read_fields, to_numbers
from rootmesh.core.errors import InputError
from rootmesh.topologies.arrays import Floats, Ints
from rootmesh.topologies.layout import Layout

_AGENT = "(node|agent|mote|sensor|station|site|vertex|person|host|device|id|name|label)"
# What a header may call each column, in lower case and without punctuation.
_TITLES = {
    "sender": rf"{_AGENT}?(sender|source|src|from|origin|start|tx|u|i){_AGENT}*|{_AGENT}+[1a]",
    "receiver": rf"{_AGENT}?(receiver|target|dst|dest|destination|to|end|rx|v|j){_AGENT}*"
    rf"|{_AGENT}+[2b]",
    "name": f"{_AGENT}+",
    "x": "xm?|lon|lng|long|longitude|easting",
    "y": "ym?|lat|latitude|northing",
    "delivery": "p|prr|pdr|prob|rate|.*(delivery|probability).*",
    "time": "t|slot|epoch|date|datetime|timestamp|times?|seconds",
}
_NAMING = "sender", "receiver", "name"
_NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
_DATE = r"\d{4}-\d\d-\d\d.*"
_OBJECT = Path("network.file")


def read_edges(source: object) -> Layout:
    rows, path = _read_rows(source, ("sender", "receiver"))
    layout = Layout(*_ends(rows))
    if len(rows) > 2 and set(layout.names) <= {"0", "1"}:
        raise InputError(
            f"{path} holds only 0 and 1, like an adjacency matrix. An edge list has a row for "
            "each link, with the names of its two agents."
        )
    return layout


def read_positions(source: object) -> Layout:
    rows, path = _read_rows(source, ("name", "x", "y"))
    rows = rows.drop_duplicates()
    _refuse(rows["name"], rows["name"].duplicated(), path, "already has another position")
    places = np.column_stack([_finite(rows[axis], path) for axis in "xy"])
    return Layout(rows["name"].tolist(), positions=places)


def read_links(source: object) -> Layout:
    rows, path = _read_rows(source, ("sender", "receiver", "delivery"))
    cells = rows["delivery"]
    delivery = to_numbers(cells.str.removesuffix("%").str.strip(), path)
    delivery = delivery / np.where(cells.str.endswith("%"), 100, 1)
    _refuse(cells, (delivery < 0) | (delivery > 1), path, "is no probability from 0 to 1")
    measured = ~np.isnan(delivery)
    names, senders, receivers = _ends(rows)
    return Layout(names, senders[measured], receivers[measured], True, delivery[measured])


def read_contacts(source: object) -> Layout:
    rows, path = _read_rows(source, ("time", "sender", "receiver"))
    cells = rows["time"]
    if re.fullmatch(_DATE, cells.iloc[0]):
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        _refuse(cells, dates.isna(), path, "is no time like 2024-01-31 12:00:00")
        times: Floats = dates.rank(method="dense").to_numpy().astype(np.float64)
    else:
        times = _finite(cells, path)
    return Layout(*_ends(rows), values=times)


def _read_rows(source: object, roles: Sequence[str]) -> tuple[pd.DataFrame, Path]:
    """Text cells in a column for each role, without the header. Further columns are ignored."""
    if isinstance(source, Path):
        path, cells = source, read_fields(source)
        titles = None
    else:
        path, (cells, titles) = _OBJECT, _cells_of_object(source, roles)
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if cells.shape[1] < len(roles):
        raise InputError(
            f"{path} has {cells.shape[1]} columns with values, and needs {len(roles)}: "
            f"{', '.join(roles)}."
        )
    if titles is None and _starts_with_header(cells, roles):
        titles, cells = cells.iloc[0], cells.iloc[1:]
    if cells.empty:
        raise InputError(f"{path} has a header and no rows.")
    columns = list(cells.columns) if titles is None else _columns(titles[cells.columns], roles)
    rows = cells[columns[: len(roles)]].set_axis(list(roles), axis=1)
    for role in roles:
        if role != "delivery" and (empty := rows[role] == "").any():
            raise InputError(
                f"{path}, line {empty.idxmax()}: the {role} is missing. "
                f"Each row needs: {', '.join(roles)}."
            )
        if role in _NAMING:
            # Spreadsheets and arrays of floats turn agent 7 into 7.0.
            rows[role] = rows[role].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    return rows, path


def _cells_of_object(source: object, roles: Sequence[str]) -> tuple[pd.DataFrame, "pd.Series[str]"]:
    if not isinstance(source, pd.DataFrame | np.ndarray | list | tuple):
        raise InputError(
            f"network.file must be a path, or a table with the columns {', '.join(roles)}. "
            f"It is of type {type(source).__name__}."
        )
    try:
        frame = pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"network.file is no table of {', '.join(roles)}: {error}") from error
    if frame.shape[1] < len(roles) and not frame.empty and frame.index.name is not None:
        frame = frame.reset_index()
    cells = pd.DataFrame(
        frame.astype(str).where(frame.notna(), "").to_numpy(), index=range(1, len(frame) + 1)
    )
    return cells, pd.Series([str(title) for title in frame.columns])


def _starts_with_header(cells: pd.DataFrame, roles: Sequence[str]) -> bool:
    """Whether the first row holds titles: words over numbers, or the usual words for the roles."""
    first, body = cells.iloc[0], cells.iloc[1:]
    worded = ~first.str.fullmatch(f"{_NUMBER} ?%?|{_DATE}")
    if not worded.iloc[: len(roles)].all():
        # pandas numbers the columns of a table that has no titles, and leaves the index untitled.
        return first.tolist() == ["", *map(str, range(len(first) - 1))]
    if body.iloc[:, : len(roles)].isin(set(first.iloc[: len(roles)]) - {""}).any(axis=None):
        return False
    if roles != ("sender", "receiver") or None not in _titled(first, roles):
        return True
    numeric = body.head(100).apply(lambda column: column.str.fullmatch(f"({_NUMBER})?").all())
    return bool(len(body) and (numeric & worded & (first != "")).any())


def _titled(titles: "pd.Series[str]", roles: Sequence[str]) -> list[int | None]:
    """The column whose title is a usual one for each role."""
    plain = titles.str.lower().str.replace(r"[^a-z0-9]", "", regex=True)
    matches = (plain.index[plain.str.fullmatch(_TITLES[role])] for role in roles)
    return [int(found[0]) if len(found) else None for found in matches]


def _columns(titles: "pd.Series[str]", roles: Sequence[str]) -> list[int]:
    """Roles go by title where they can, and take the remaining columns in order."""
    titled = _titled(titles, roles)
    spare = [int(column) for column in titles.index if column not in titled]
    spare.sort(key=lambda column: titles[column] == "")  # An untitled one numbers the rows.
    return [spare.pop(0) if column is None else column for column in titled]


def _ends(rows: pd.DataFrame) -> tuple[list[str], Ints, Ints]:
    ends = pd.Series(rows[["sender", "receiver"]].to_numpy().ravel())
    # An accent can be encoded in two ways. The name stays as first written, to match the data.
    numbers, _ = pd.factorize(ends.str.normalize("NFC"))
    senders, receivers = numbers.astype(np.int64).reshape(-1, 2).T
    return ends.iloc[np.unique(numbers, return_index=True)[1]].tolist(), senders, receivers


def _finite(cells: "pd.Series[str]", path: Path) -> Floats:
    numbers = to_numbers(cells, path)
    _refuse(cells, ~np.isfinite(numbers), path, "is not a finite number")
    return numbers


def _refuse(cells: "pd.Series[str]", faulty: object, path: Path, fault: str) -> None:
    culprits = cells[np.asarray(faulty)]
    if len(culprits):
        raise InputError(f"{path}, line {culprits.index[0]}: '{culprits.iloc[0]}' {fault}.")
