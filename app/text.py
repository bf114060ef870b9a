"""Numbers and names as a person reads them."""

from collections.abc import Sequence

_NUMBERS_SHOWN = 10
_FORMULA_MARKS = ("=", "+", "-", "@")


def vector(values: Sequence[float]) -> str:
    shown = ", ".join(f"{value:.6g}" for value in values[:_NUMBERS_SHOWN])
    more = len(values) - _NUMBERS_SHOWN
    return f"[{shown}, … {more:,} more]" if more > 0 else f"[{shown}]"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 99.5:
        return f"{seconds:.2g} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min {seconds} s"


def printable(text: str) -> str:
    """Names from users' files must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_MARKS) else text
