"""The lines of a text table that are no rows: comments, and what a power cut left."""

import re

from rootmesh.core.data.numerals import is_number
from rootmesh.core.data.separators import SIGNED, blank_comments, sample_lines, split_line


def set_aside(text: str, separator: str, first: int) -> tuple[str, dict[int, str], dict[int, str]]:
    """The text with such lines emptied, and the reasons and the comments by line number.

    A line with a sign is a row if it has the form of one, and the sign belongs to its label.
    """
    plain = blank_comments(text)
    if len(plain) == len(text) and "\0" not in text:
        return text, {}, {}
    sample = sample_lines(plain) or sample_lines(text)
    sample = [line for line in sample if "\0" not in line]
    rows = [split_line(line, separator) for line in sample[len(sample) // 2 :]]
    widths = set(map(len, rows))
    starts = set(re.findall(rf"(?m)^ *([^\n{re.escape(separator)}]+)", plain))
    forms = set(map(_form, starts))
    inner = {cell.strip() for row in rows for cell in row[1:]}

    def is_row(line: str) -> bool:
        label, *rest = (cell.strip() for cell in split_line(line, separator))
        bare = label.lstrip("#%/")
        # Where the rest is like the other labels, the sign was put in front to disable a row.
        if not rest or len(rest) + 1 not in widths or not bare or _form(bare) in forms:
            return False
        if bare.startswith(" ") and text.find(label) == text.rfind(label):
            return False  # A space follows the sign of a remark, and a label comes again.
        numbered = 2 * sum(is_number(row[0].strip()) for row in rows) > len(rows)
        return not numbered and (label in inner or bare.isdecimal() or any(map(is_number, rest)))

    lines, reasons, comments = text.split("\n"), {}, {}
    for number, line in enumerate(lines, first):
        if "\0" in line:  # A logger that starts again appends a whole row to the damage.
            after = line.rpartition("\0")[2]
            whole = len(split_line(after, separator)) in widths and not SIGNED.match(after)
            lines[number - first], reasons[number] = after if whole else "", "damaged"
        elif SIGNED.match(line) and not is_row(line):
            lines[number - first], reasons[number], comments[number] = "", "comment", line
    return "\n".join(lines), reasons, comments


def _form(label: str) -> str:
    """A label without its digits, so that any two dates or serial numbers are alike."""
    return re.sub(r"\d+", "0", label.strip(' "'))
