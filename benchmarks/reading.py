"""Reading the benchmarks' data."""

from rootmesh.data.tables.tables import read_table
from rootmesh.schema.scenario import DataSettings


def rows_of(path):
    table = read_table(path, DataSettings())
    return table.numbers(table.names)
