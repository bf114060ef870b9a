"""Which of a table's columns a scenario uses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings
from rootmesh.topologies.names import a_few

if TYPE_CHECKING:
    from rootmesh.core.data.columns import Table


def wanted_names(settings: DataSettings, extras: Sequence[str] = ()) -> list[str]:
    """The columns that the scenario mentions."""
    return [*(settings.columns or ()), *extras, *filter(None, [settings.agent_column])]


def used_columns(table: "Table", settings: DataSettings, extras: Sequence[str] = ()) -> list[str]:
    """The scenario's columns, or else the table's numeric ones, followed by the extras."""
    apart = [*extras, *filter(None, [settings.agent_column])]
    if settings.columns is None:
        columns = table.numeric_names(apart)
    else:
        targets = {table.place(name) for name in extras} if table.names else set()
        columns = [n for n in settings.columns if not targets or table.place(n) not in targets]
    if not columns and table.names:
        besides = f" besides {a_few(apart)}" if apart else ""
        raise InputError(
            f"{table.origin} has no column of numbers to use{besides}. "
            f"Its columns: {a_few(table.names)}. Check the file, and `columns`."
        )
    used = [*columns, *extras]
    places = [table.place(name) for name in used] if table.names else []
    if len(set(places)) < len(places):
        twice = table.names[max(places, key=places.count)]
        raise InputError(f"The scenario lists the column {twice!r} twice. List it once.")
    return used


def check_alike(first: str, columns: list[str], other: str, others: list[str]) -> None:
    if columns == others:
        return
    ours, theirs = ({name.casefold(): name for name in side} for side in (columns, others))
    if odd := [(ours | theirs)[name] for name in sorted(ours.keys() ^ theirs.keys())]:
        raise InputError(
            f"{first} and {other} differ in their columns of numbers: only one has "
            f"{a_few(odd)}. List those to use in `columns`."
        )


def unused_note(table: "Table", settings: DataSettings, columns: Sequence[str]) -> list[str]:
    """Without `columns`, say what was passed over: it may be numbers with units attached."""
    if settings.columns is not None or len(columns) == len(table.names):
        return []
    taken = {table.place(name) for name in [*columns, *wanted_names(settings)] if table.has(name)}
    unused = [name for place, name in enumerate(table.names) if name and place not in taken]
    return [f"Columns not used, since they hold no readings: {a_few(unused)}."] if unused else []
