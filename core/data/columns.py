"""A table's columns by name, as numbers or as the names of agents."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rootmesh.core.data.layout import fold
from rootmesh.core.data.numerals import (
    GAP_WORDS,
    Numerals,
    Strings,
    complaint,
    evident_mark,
    is_number,
    settle_mark,
)
from rootmesh.core.data.sources import agent_label
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings
from rootmesh.topologies.arrays import Floats, Ints

_ROW_INDEX = re.compile(r"(Unnamed: \d+)?")
_NAMES_SHOWN = 20


@dataclass
class Table:
    origin: str
    names: list[str]
    columns: list[Strings | NDArray[Any]]
    """Text, or numbers where the source has types."""
    lines: Ints
    settings: DataSettings
    notes: list[str] = field(default_factory=list)
    unit: str = "line"
    trust_points: bool = True
    """Whether 1.234 has a decimal point when nothing else tells."""
    earlier_mark: str | None = None
    """The decimal mark that earlier rows of the same stream showed."""
    _numerals: dict[int, Numerals] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return f"{self.origin}, {self.unit} {self.lines[row]}"

    def has(self, name: str) -> bool:
        return fold(name) in self._places

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(fold(name), []).append(place)
        return places

    def place(self, name: str) -> int:
        """Where the column is. Case and spacing count only between names that are else alike."""
        alike = self._places.get(fold(name), [])
        found = [place for place in alike if self.names[place] == name] or alike
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{self.origin} has {len(found)} columns called {name!r}. "
                "Rename them, in the file or with `names`."
            )
        near = difflib.get_close_matches(fold(name), self._places, 1, 0.5)
        hint = f" Did you mean {self.names[self._places[near[0]][0]]!r}?" if near else ""
        if self.names[:1] == ["1"]:
            hint = " It has no header, so name its columns with `names`."
        listed = ", ".join(filter(None, self.names[:_NAMES_SHOWN]))
        more = ", …" if len(self.names) > _NAMES_SHOWN else ""
        raise InputError(f"{self.origin} has no column {name!r}.{hint} Its columns: {listed}{more}")

    def _read(self, place: int) -> Numerals:
        if place not in self._numerals:
            self._numerals[place] = Numerals(self.columns[place], self.settings.missing)
        return self._numerals[place]

    def numeric_names(self, apart_from: Sequence[str] = ()) -> list[str]:
        """The columns that mostly hold numbers. One without a name is a row index."""
        skipped = {self.place(name) for name in apart_from if self.has(name)}
        return [
            name
            for place, name in enumerate(self.names)
            if place not in skipped and not _ROW_INDEX.fullmatch(name) and self._is_numeric(place)
        ]

    def _is_numeric(self, place: int) -> bool:
        column = self.columns[place]
        if isinstance(column, np.ndarray):
            return not len(self) or not np.isnan(column).all()
        return not len(self) or self._read(place).mostly_numbers

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark that the table as a whole shows."""
        texts = [column for column in self.columns if not isinstance(column, np.ndarray)]
        return self.earlier_mark or evident_mark(texts)

    def numbers(self, names: Sequence[str]) -> Floats:
        """A row for each of the table's, with NaN for gaps."""
        matrix = np.empty((len(self), len(names)))
        if not self.names:  # An empty file.
            return matrix
        for position, name in enumerate(names):
            matrix[:, position] = self._column_numbers(self.place(name))
        for word in self.settings.missing:
            if not isinstance(word, str) or re.fullmatch(r"[-+]?\d+([.,]\d*)?", word):
                matrix[matrix == float(str(word).replace(",", "."))] = np.nan
        return matrix

    def _column_numbers(self, place: int) -> NDArray[Any]:
        column = self.columns[place]
        if isinstance(column, np.ndarray):
            return column

        def at(row: int) -> str:
            return f"{self.where(row)}, column {self.names[place]!r}"

        def ambiguous(row: int) -> InputError:
            return InputError(
                f"{at(row)}: {column[row].as_py()!r} may have decimals or a group of thousands. "
                'Say which mark is decimal, with decimal = "." or decimal = ",".'
            )

        numerals = self._read(place)
        mark = self.settings.decimal or settle_mark(
            numerals, lambda: self.mark, self.trust_points, ambiguous
        )
        if (row := numerals.first_unreadable(mark)) is not None:
            cell = column[row].as_py()
            if is_number(cell):
                remedy = "Write the column's numbers in one way, and check `decimal`"
            elif numerals.mostly_numbers:
                remedy = f'Correct it, or if it means no reading, set missing = ["{cell}"]'
            else:
                remedy = "Use only columns of plain numbers; `columns` picks them"
            raise InputError(f"{at(row)}: {complaint(cell, mark)}. {remedy}.")
        return numerals.values(mark)

    def labels(self, name: str) -> tuple[list[str], Ints]:
        """The names in a column, and each row's place among them, or -1 where it has none."""
        if not len(self):
            return [], np.empty(0, np.int64)
        column = self.columns[self.place(name)]
        if isinstance(column, np.ndarray):
            distinct, codes = np.unique(column, return_inverse=True)
            spellings = [str(value) for value in distinct.tolist()]
        else:
            encoded = pc.dictionary_encode(column)
            spellings, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        spellings = [agent_label(spelling) for spelling in spellings]
        gaps = {"", *(agent_label(word).lower() for word in self.settings.missing)}
        # NA can be a region's name, but not among numbered agents.
        if all(label.lower() in GAP_WORDS or is_number(label) for label in spellings):
            gaps |= GAP_WORDS
        found: dict[str, int] = {}
        places = [
            -1 if label.lower() in gaps else found.setdefault(label, len(found))
            for label in spellings
        ]
        return list(found), np.array(places, np.int64)[codes]


def typed_column(column: pa.Array) -> Strings | NDArray[Any]:
    """An Arrow column of any type, as a table keeps it."""
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    if pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        return typed_column(column.cast(pa.float64()))
    if pa.types.is_dictionary(kind):
        return typed_column(column.dictionary_decode())
    if not (
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_temporal(kind)
    ):
        column = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()])
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
