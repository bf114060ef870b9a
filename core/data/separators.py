"""What separates the fields of a text table, and which of its lines are comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from rootmesh.core.data.numerals import SPREADSHEET_ERRORS, is_number

SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 200_000
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_ERRORS = "|".join(map(re.escape, SPREADSHEET_ERRORS))
_COMMENT = re.compile(rf"^ *(?!{_ERRORS})(?:#|%|//).*", re.MULTILINE | re.IGNORECASE)


def sample_lines(text: str) -> list[str]:
    """The first lines that are not blank."""
    end = text.find("\n", _SAMPLE_CHARACTERS)
    lines = (text if end < 0 else text[:end]).split("\n")
    return list(islice((line for line in lines if line.strip()), SAMPLE_ROWS))


def blank_comments(text: str) -> str:
    """The text with its comment lines emptied, so that the others keep their numbers."""
    return _COMMENT.sub("", text) if "#" in text or "%" in text or "//" in text else text


def split_line(line: str, separator: str) -> list[str]:
    """The fields of a line. A run of spaces counts as one separator."""
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A field beyond the module's limit on length.
        return line.split(separator)


def commonest(counts: Iterable[int]) -> int:
    """The most frequent count, and the greatest of them in a tie."""
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=1)


def find_separator(text: str, decimal: str | None) -> tuple[str, str]:
    """The separator, and the text without a line that declares it."""
    if declared := _DECLARATION.match(text):
        return declared[1], text[declared.end() - 1 :]
    lines = sample_lines(text)
    lines = lines[len(lines) // 2 :]  # Titles are at the top.
    lines = [line for line in lines if any(map(str.isdigit, line))] or lines
    for separator in "\t;|":
        if _divides(lines, separator):
            return (" " if separator == "\t" and _tabs_align(lines) else separator), text
    quoted = any('"' in line for line in lines)
    if (decimal != "," or quoted) and _divides(lines, ",") and not _spaces_fit_better(lines):
        return ",", text
    # With one column, any separator that does not occur will do.
    return (" " if _divides(lines, " ") else "|"), text


def _divides(lines: list[str], separator: str) -> bool:
    stripped = (
        line.strip() if separator == "\t" and " " in line.strip() else line for line in lines
    )
    return 2 * sum(len(split_line(line, separator)) > 1 for line in stripped) > len(lines)


def _tabs_align(lines: list[str]) -> bool:
    """Whether tabs only pad the columns, so that their number means nothing."""
    by_tabs = {len(split_line(line, "\t")) for line in lines}
    return len(by_tabs) > 1 and len({len(line.split()) for line in lines}) == 1


def _spaces_fit_better(lines: list[str]) -> bool:
    """Whether the commas are inside fields, as in `1,5 2,5`."""
    by_spaces, by_commas = (
        [cell for line in lines for cell in split_line(line, mark) if is_number(cell.strip())]
        for mark in " ,"
    )
    return len(by_spaces) >= 2 * len(lines) and len("".join(by_spaces)) > len("".join(by_commas))


def single_spaced(text: str, width: int | None) -> str:
    """Space-separated text with exactly one space between fields.

    In a log, two spaces enclose an empty field. In aligned columns they are padding, which shows
    in complete rows that have them too. `width` is the number of columns, if it is known.
    """
    text = text.replace("\t", " ")
    lines = sample_lines(text)
    lines = lines[len(lines) // 2 :]
    indent = min((len(line) - len(line.lstrip(" ")) for line in lines), default=0)
    filled = [len(split_line(line, " ")) for line in lines]
    spaced = {line.count(" ", indent) + 1 for line in lines}
    complete = width if width in spaced else max(filled, default=0)
    if len(spaced) == 1 and len(set(filled)) > 1:
        aligned = False
    else:
        aligned = any(
            count >= complete and ("  " in line.strip() or line[indent] == " ")
            for line, count in zip(lines, filled, strict=True)
        )
    if aligned:
        return re.sub(r"(?m)^ | $", "", re.sub(" {2,}", " ", text))
    return re.sub(rf"(?m)^ {{1,{indent}}}", "", text) if indent else text
