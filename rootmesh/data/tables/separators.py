"""What separates the fields of a text table."""

import csv
import re
from collections.abc import Iterable
from itertools import islice
from statistics import multimode

from rootmesh.data.tables.numerals import SPREADSHEET_ERRORS, is_number

SAMPLE_ROWS = 200
"""A file's form is judged by so many rows, which outnumber any block of titles."""
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_ERRORS = "|".join(map(re.escape, SPREADSHEET_ERRORS))
COMMENT_LINE = re.compile(rf"^ *(?!{_ERRORS})(?:#|%|//).*", re.MULTILINE | re.IGNORECASE)


def blank_comments(text: str) -> str:
    """The text with all lines emptied that begin with a comment sign."""
    return COMMENT_LINE.sub("", text) if any(sign in text for sign in ("#", "%", "//")) else text


def sample_lines(text: str) -> list[str]:
    """The first lines that are not blank."""
    return list(islice(filter(str.strip, text.split("\n")), SAMPLE_ROWS))


def split_line(line: str, separator: str) -> list[str]:
    """The fields of a line. A run of spaces counts as one separator."""
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A field beyond the module's limit on length.
        return line.split(separator)


def commonest(counts: Iterable[int]) -> int:
    """The most frequent count, and the greatest of them in a tie."""
    return max(multimode(counts), default=1)


def find_separator(text: str, decimal: str | None) -> tuple[str, str]:
    """The separator, and the text without a line that declares it."""
    if declared := _DECLARATION.match(text):
        return declared[1], text[declared.end() - 1 :]
    lines = sample_lines(blank_comments(text))
    if len(lines) < 2:  # All rows may have labels like #12.
        lines = [line for line in sample_lines(text) if not re.match(r" *[#%/]+\s", line)]
    lower = lines[len(lines) // 2 :]  # Titles are at the top.
    lower = [line for line in lower if any(map(str.isdigit, line))] or lower
    # With one column, any separator that does not occur will do.
    return _separator_of(lower, decimal) or _separator_of(lines, decimal, spaces=False) or "|", text


def _separator_of(lines: list[str], decimal: str | None, spaces: bool = True) -> str | None:
    # A tab may only indent a line of fields that spaces separate.
    if _divides([line.strip() if " " in line.strip() else line for line in lines], "\t"):
        # Tabs that only pad the columns vary in number, while the words do not.
        by_tabs = {len(split_line(line, "\t")) for line in lines}
        return " " if len(by_tabs) > 1 == len({len(line.split()) for line in lines}) else "\t"
    for separator in ";|":
        if _divides(lines, separator):
            return separator
    quoted = any('"' in line for line in lines)
    if (decimal != "," or quoted) and _divides(lines, ",") and not _spaces_fit_better(lines):
        return ","
    return " " if spaces and _divides(lines, " ") else None


def _divides(lines: list[str], separator: str) -> bool:
    return 2 * sum(len(split_line(line, separator)) > 1 for line in lines) > len(lines)


def _spaces_fit_better(lines: list[str]) -> bool:
    """Whether the commas are inside fields, as in `1,5 2,5`."""
    inside = [field for line in lines for field in line.split() if "," in field]
    if any(", " in line for line in lines) or 2 * sum(map(is_number, inside)) <= len(inside):
        return False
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
    text = re.sub(" # .*", "", text.replace("\t", " "))
    lines = sample_lines(text)
    half = len(lines) // 2  # Lines above this may be titles, unless they are mostly numbers.
    top = [
        line for line in lines[:half] if 2 * sum(map(is_number, line.split())) > len(line.split())
    ]
    lines = top + lines[half:]
    if indent := min((len(line) - len(line.lstrip(" ")) for line in lines), default=0):
        text = re.sub(rf"(?m)^ {{1,{indent}}}", "", text)
    filled = {len(split_line(line, " ")) for line in lines}
    spaced = {line.count(" ", indent) + 1 for line in lines}
    if len(spaced) == 1 < len(filled):
        return text
    complete = width if width is not None and width in spaced else max(filled, default=0)
    has_numbers = any(is_number(field) for line in lines for field in line.split())
    padded = (line for line in text.split("\n") if line[:1] == " " or "  " in line.rstrip())
    for line in islice(padded, SAMPLE_ROWS):
        fields = split_line(line, " ")
        if len(fields) >= complete and (any(map(is_number, fields)) or not has_numbers):
            return re.sub(r"(?m)^ | $", "", re.sub(" {2,}", " ", text))
    return text
