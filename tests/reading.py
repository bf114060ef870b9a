"""A table's numbers as a run would take them, with NaN for gaps."""

from rootmesh.core.data.choice import used_columns
from rootmesh.core.data.tables import read_table
from rootmesh.core.scenario import DataSettings


def read_columns(source, columns, settings=None):
    settings = settings or DataSettings()
    table = read_table(source, settings, columns or ())
    names = columns or used_columns(table, settings)
    return names, table.numbers(names)
