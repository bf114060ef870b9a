"""Numbers as people write them: either decimal mark, grouped thousands, and words for gaps."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rootmesh.topologies.arrays import Bools, Floats

Strings: TypeAlias = pa.Array

SPREADSHEET_ERRORS = ("#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?")
GAP_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "\\n"}
    | {"-", "--", "–", "—", "?", ".", *SPREADSHEET_ERRORS}
)

_SPACERS = " '’\u00a0\u202f\u2009"


def _form(decimal: str, grouping: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACERS}][0-9]{{3}})+"
    in_lakhs = rf"[1-9][0-9]?(?:[{grouping}][0-9]{{2}})+[{grouping}][0-9]{{3}}"
    digits = rf"(?:[0-9]+|{grouped}|{in_lakhs})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"(?i)^[-+−]?(?:(?:{digits})(?:e[-+−]?[0-9]+)?|inf|infinity)$"


_FORMS = {".": _form(".", ","), ",": _form(",", ".")}
_WITH_POINT, _WITH_COMMA = re.compile(_FORMS["."]), re.compile(_FORMS[","])
_EITHER_WAY = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def is_number(cell: str) -> bool:
    return bool(_WITH_POINT.match(cell) or _WITH_COMMA.match(cell))


def flags(mask: pa.Array) -> Bools:
    return np.asarray(mask.to_numpy(zero_copy_only=False), dtype=bool)


def among(cells: Strings, words: Sequence[str]) -> Bools:
    """Which cells are one of these words, in any case."""
    lowered = pa.array([word.strip().lower() for word in words], pa.string())
    return flags(pc.is_in(pc.utf8_lower(cells), lowered))


def _matches(cells: Strings, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(cells, pattern))


class Numerals:
    """A column of text, read as numbers. Each distinct spelling is looked at once."""

    def __init__(self, cells: Strings, missing: Sequence[str | float] = ()) -> None:
        encoded = cells.dictionary_encode()
        self._spellings = encoded.dictionary
        for word, digit in ("true", "1"), ("false", "0"):
            self._spellings = pc.if_else(among(self._spellings, [word]), digit, self._spellings)
        self._codes = encoded.indices.to_numpy()
        self._gap = among(encoded.dictionary, [*GAP_WORDS, *map(str, missing)])
        self._fits = {
            mark: _matches(self._spellings, form) & ~self._gap for mark, form in _FORMS.items()
        }

    def _count(self, chosen: Bools) -> int:
        return int(np.count_nonzero(chosen[self._codes]))

    def _first(self, chosen: Bools) -> int | None:
        return int(np.argmax(chosen[self._codes])) if chosen.any() else None

    @property
    def empty(self) -> bool:
        return bool(self._gap.all())

    @property
    def mostly_numbers(self) -> bool:
        numbers = self._count(self._fits["."] | self._fits[","])
        return numbers > 0 and 2 * numbers >= self._count(~self._gap)

    @property
    def evident_mark(self) -> str | None:
        """The decimal mark, if some cells can be read in only one way."""
        point, comma = self._fits["."], self._fits[","]
        points, commas = self._count(point & ~comma), self._count(comma & ~point)
        return None if points == commas == 0 else "." if points >= commas else ","

    def first_ambiguous(self, trust_points: bool) -> int | None:
        """The first row like 1,234, or like 1.234 unless points are trusted to be decimal."""
        doubtful = _matches(self._spellings, _EITHER_WAY) & ~self._gap
        return self._first(doubtful & _matches(self._spellings, "," if trust_points else "[.,]"))

    def first_unreadable(self, mark: str) -> int | None:
        return self._first(~self._fits[mark] & ~self._gap)

    def values(self, mark: str) -> Floats:
        """The numbers, with NaN for all else."""
        plain = self._spellings.filter(self._fits[mark])
        grouping = "," if mark == "." else "."
        plain = pc.replace_substring_regex(plain, rf"^\+|[{grouping}{_SPACERS}]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        numbers = np.full(len(self._spellings), np.nan)
        numbers[self._fits[mark]] = plain.cast(pa.float64()).to_numpy()
        return np.asarray(numbers[self._codes])


def evident_mark(columns: Sequence[Strings]) -> str | None:
    """The decimal mark that the numeric columns show, unless they differ."""
    numerals = (Numerals(column) for column in columns)
    marks = {column.evident_mark for column in numerals if column.mostly_numbers} - {None}
    return marks.pop() if len(marks) == 1 else None
