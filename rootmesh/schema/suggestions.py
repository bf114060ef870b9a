"""What a mistyped name may have meant."""

import difflib
from collections.abc import Iterable


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question that offers the nearest known name, or "" if none is near."""
    nearest = difflib.get_close_matches(word, known, 1)
    return f"Did you mean {nearest[0]!r}?" if nearest else ""
