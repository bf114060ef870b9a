"""Random numbers without state: the SplitMix64 hash of seed, slot and link."""

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
_WORD = 2**64 - 1


@overload
def hashed(key: int, counter: int) -> int: ...
@overload
def hashed(key: int, counter: Words) -> Words: ...
def hashed(key: int, counter: Any) -> Any:
    """The `counter`-th 64-bit word of the stream `key`; the same for an int and in an array."""
    word = (counter * 0x9E3779B97F4A7C15 + key) & _WORD
    word = ((word ^ (word >> 30)) * 0xBF58476D1CE4E5B9) & _WORD
    word = ((word ^ (word >> 27)) * 0x94D049BB133111EB) & _WORD
    return word ^ (word >> 31)


def stream(seed: int, *purpose: int) -> int:
    """The key of a stream that is independent of those for other seeds and purposes."""
    key = hashed(seed, 1)
    for part in purpose:
        key = hashed(key, part + 1)
    return key
