"""Sums over agents that come out the same to the last bit, however the agents are packed.

Where terms cancel, a plain sum leaves rounding that differs with the order, and the automatic step
would magnify it. So a block reports each sum as two floats, which hold about twice the digits.
"""

from collections.abc import Sequence

import numpy as np

from rootmesh.arrays import Floats


def partial_sum(rows: Floats) -> Floats:
    """Two rows that add up to the sum of these."""
    scratch = np.abs(rows)
    bound = _add(scratch)
    if not (bound < 1e300).all():
        return np.array([_add(rows), np.zeros_like(bound)])
    # Adding this rounds every term to one coarse grid, on which sums are exact.
    anchor = np.ldexp(4.0, np.frexp(bound)[1])
    coarse = np.add(rows, anchor, out=scratch)
    coarse -= anchor
    return np.array([_add(coarse), _add(np.subtract(rows, coarse, out=scratch))])


def total(partial_sums: Sequence[Floats]) -> Floats:
    """The blocks' partial sums, each with its two parts along the first axis, added up."""
    return _add(partial_sum(np.concatenate(partial_sums)))


def _add(rows: Floats) -> Floats:
    sums: Floats = np.einsum("i...->...", rows)  # With short rows, `sum` is several times slower.
    return sums
