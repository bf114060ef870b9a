"""Reading the inputs of a model from a table of new rows."""

from msgspec import structs

from rootmesh.core.data.tables import read_table
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings
from rootmesh.topologies.arrays import Floats


def read_inputs(source: object, inputs: list[str], reading: DataSettings) -> Floats:
    """A row for each of the table's, with NaN for gaps.

    A table without a header holds either the inputs alone or all columns of the training data.
    """
    table = read_table(source, structs.replace(reading, names=None), inputs)
    width = len(table.names)
    if not width:
        raise InputError(f"{table.origin} is empty.")
    unnamed = any(table.names == [str(first + i) for i in range(width)] for first in (0, 1))
    if unnamed and width == len(inputs):
        return table.numbers(table.names)
    if reading.names and len(reading.names) == width and not all(map(table.has, inputs)):
        table = read_table(source, reading, inputs)
    return table.numbers(inputs)
