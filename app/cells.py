"""Users' text in CSV output."""

from rootmesh.text import printable

_FORMULA_MARKS = ("=", "+", "-", "@")


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_MARKS) else text
