"""Reading networks that come as rows: edges, positions, measured links and contacts."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from rootmesh.core.data.columns import Table
from rootmesh.core.data.edge_lists import unusual_edges
from rootmesh.core.data.layout import without_titles
from rootmesh.core.data.numerals import evident_mark, is_number
from rootmesh.core.data.sources import agent_label
from rootmesh.core.data.tables import PARQUET, ZIP, form_of, text_cells
from rootmesh.core.data.text import decode, read_bytes
from rootmesh.core.data.typed_tables import read_parquet
from rootmesh.core.data.workbooks import read_sheet
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings
from rootmesh.topologies.arrays import Floats, Ints
from rootmesh.topologies.layout import Layout
from rootmesh.topologies.names import a_few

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
_EDGE = "sender", "receiver"
_NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
_DATE = r"\d{4}-\d\d-\d\d.*"
_OBJECT = Path("network.file")


def read_edges(source: object, notes: list[str]) -> Layout:
    rows, path = _read_rows(source, _EDGE, notes)
    layout = Layout(*_ends(rows))
    if len(rows) > 2 and set(layout.names) <= {"0", "1"}:
        raise InputError(
            f"{path} holds only 0 and 1, like an adjacency matrix. An edge list has a row for "
            "each link, with the names of its two agents."
        )
    return layout


def read_positions(source: object, notes: list[str]) -> Layout:
    rows, path = _read_rows(source, ("name", "x", "y"), notes)
    rows = rows.drop_duplicates()
    _refuse(rows["name"], rows["name"].duplicated(), path, "already has another position")
    _refuse(rows["name"], rows["name"].str.lower() == "total", path, "marks a row of totals")
    places = np.column_stack([_finite(rows[axis], path) for axis in "xy"])
    return Layout(rows["name"].tolist(), positions=places)


def read_links(source: object, notes: list[str]) -> Layout:
    rows, path = _read_rows(source, ("sender", "receiver", "delivery"), notes)
    cells = rows["delivery"]
    delivery = to_numbers(cells.str.removesuffix("%").str.strip(), path)
    delivery = delivery / np.where(cells.str.endswith("%"), 100, 1)
    _refuse(cells, (delivery < 0) | (delivery > 1), path, "is no probability from 0 to 1")
    measured = ~np.isnan(delivery)
    names, senders, receivers = _ends(rows)
    return Layout(names, senders[measured], receivers[measured], True, delivery[measured])


def read_contacts(source: object, notes: list[str]) -> Layout:
    rows, path = _read_rows(source, ("time", "sender", "receiver"), notes)
    cells = rows["time"]
    if not is_number(cells.iloc[0]):
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        _refuse(cells, dates.isna(), path, "is no time like 2024-01-31 12:00:00")
        times: Floats = dates.rank(method="dense").to_numpy().astype(np.float64)
    else:
        times = _finite(cells, path)
    return Layout(*_ends(rows), values=times)


def _read_rows(source: object, roles: Sequence[str], notes: list[str]) -> tuple[pd.DataFrame, Path]:
    """Text cells in a column for each role, without the header. The rest is noted."""
    path, titles = source if isinstance(source, Path) else _OBJECT, None
    if isinstance(source, Path):
        content = read_bytes(path)
        if (form := form_of(content, path)) == PARQUET:
            source = read_parquet(content, str(path))
        elif form != ZIP and roles == _EDGE:
            source = unusual_edges(decode(content, str(path), None), path, notes) or source
    if isinstance(source, Path):
        cells = read_fields(source, notes)
    else:
        cells, titles = _cells_of_object(source, roles)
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
    if unused := [column for column in cells.columns if column not in columns[: len(roles)]]:
        shown = [(titles is not None and titles[place]) or str(int(place) + 1) for place in unused]
        notes.append(f"Columns of {path} not used: {a_few(shown)}.")
    for role in roles:
        if role != "delivery" and (empty := rows[role] == "").any():
            raise InputError(
                f"{path}, line {empty.idxmax()}: the {role} is missing. "
                f"Each row needs: {', '.join(roles)}."
            )
        if role in (*_EDGE, "name"):
            # Spreadsheets and arrays of floats turn agent 7 into 7.0.
            rows[role] = rows[role].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
            rows[role] = rows[role].map({name: agent_label(name) for name in rows[role].unique()})
    return rows, path


def read_fields(path: Path, notes: list[str]) -> pd.DataFrame:
    """A file's cells as text, indexed by line number. A header, if any, is the first row."""
    content = read_bytes(path)
    if content.startswith(ZIP):
        cells, _ = read_sheet(content, str(path), None, None)
    else:
        cells, _ = text_cells(decode(content, str(path), None), str(path), DataSettings())
    cells = without_titles(cells)
    if skipped := Counter(why for why in cells.skipped.values() if why != "empty"):
        counts = ", ".join(f"{why} {count:,}" for why, count in sorted(skipped.items()))
        notes.append(f"Lines of {path} not used: {counts}.")
    columns = [cells.columns[place] for place in np.flatnonzero(cells.filled().any(axis=1))]
    frame = pd.DataFrame({place: column.to_pandas() for place, column in enumerate(columns)})
    # Columns inherit this, so that one of them can settle another's decimal mark.
    frame.attrs["decimal"] = evident_mark(columns)
    return frame.set_axis(pd.Index(cells.lines))


def to_numbers(cells: "pd.Series[str]", path: Path) -> Floats:
    """A column from `read_fields` as numbers, with NaN for gaps."""
    name, column = str(cells.name), pa.array(cells.to_numpy(object), pa.string())
    table = Table(str(path), [name], [column], cells.index.to_numpy(), DataSettings())
    table.has_keys, table.earlier_mark = False, cells.attrs.get("decimal")
    return table.numbers([name])[:, 0]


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
    if roles != _EDGE or None not in _titled(first, roles):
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
    numbers, names = pd.factorize(rows[["sender", "receiver"]].to_numpy().ravel())
    senders, receivers = numbers.astype(np.int64).reshape(-1, 2).T
    return names.tolist(), senders, receivers


def _finite(cells: "pd.Series[str]", path: Path) -> Floats:
    numbers = to_numbers(cells, path)
    _refuse(cells, ~np.isfinite(numbers), path, "is not a finite number")
    return numbers


def _refuse(cells: "pd.Series[str]", faulty: object, path: Path, fault: str) -> None:
    culprits = cells[np.asarray(faulty)]
    if len(culprits):
        raise InputError(f"{path}, line {culprits.index[0]}: '{culprits.iloc[0]}' {fault}.")
