"""Reading the inputs of a model from a table of new rows."""

import re
from pathlib import Path

import numpy as np
from msgspec import structs

from rootmesh.core.data.columns import Table
from rootmesh.core.data.tables import read_table
from rootmesh.core.data.text import decode, read_bytes
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings
from rootmesh.topologies.arrays import Floats, Ints

_NO_VALUES = re.compile(r'[\s,;|"]*')
_WORKBOOK = b"PK\x03\x04"


def read_inputs(source: object, inputs: list[str], reading: DataSettings) -> Floats:
    """A row for each of the table's, with NaN for gaps.

    A table without a header holds either the inputs alone or all columns of the training data.
    """
    table = read_table(source, structs.replace(reading, names=None), inputs)
    width = len(table.names)
    if not width:
        raise InputError(f"{table.origin} is empty.")
    numbered = ([str(first + place) for place in range(width)] for first in (0, 1))
    if width == len(inputs) and table.names in numbered and set(table.names) != set(inputs):
        inputs = table.names
    elif reading.names and len(reading.names) == width and not all(map(table.has, inputs)):
        table = read_table(source, reading, inputs)
    values = table.numbers(inputs)
    if not isinstance(source, str | Path) or table.unit != "line":
        return values
    places = table.lines.searchsorted(_empty_rows(Path(source), table))
    return np.insert(values, places, np.nan, axis=0)


def _empty_rows(path: Path, table: Table) -> Ints:
    """The lines of rows that have no value at all. The table reader passes over them, but
    predictions must line up with the user's rows."""
    content = read_bytes(path)
    if content.startswith(_WORKBOOK):
        spanned = np.arange(table.lines.min(initial=1 << 30), table.lines.max(initial=0))
        return np.setdiff1d(spanned, table.lines)
    lines = decode(content, table.origin, None).rstrip(" \n").split("\n")
    first = int(table.lines[0]) - 1 if len(table) else len(lines)
    while first and _NO_VALUES.fullmatch(lines[first - 1]):
        first -= 1
    # A blank line is how a table of one column writes a gap. Elsewhere it is only spacing.
    numbers = [
        number
        for number, line in enumerate(lines[first:], first + 1)
        if _NO_VALUES.fullmatch(line) and (line.strip(" ") or len(table.names) == 1)
    ]
    return np.array(numbers, np.int64)
