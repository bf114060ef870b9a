"""Reading the benchmarks' data."""

from rootmesh.core.data.tables import read_table
from rootmesh.core.scenario import DataSettings


def rows_of(path):
    table = read_table(path, DataSettings())
    return table.numbers(table.names)
