"""Which groups of wavelet terms a model may use.

A full tensor grid grows exponentially with the inputs. Instead each input gets its own levels, and
the rest of a fixed budget goes to products of the inputs that are seen to act together.
"""

from itertools import combinations, product

import numpy as np

from rootmesh.arrays import Floats, Ints
from rootmesh.errors import InputError
from rootmesh.problems.regression.features.basis import Basis, Group
from rootmesh.problems.regression.features.wavelets import LINE
from rootmesh.schema import limits

BUDGET = 256
"""Features, unless `levels` or the number of inputs asks for more."""
_LEAST_PRODUCTS = 100
"""Products get this many features even when the single inputs have spent the budget."""
_MOST_LEVELS = 6
_MOST_PRODUCT_LEVELS = 3
_MOST_INPUTS_FOR_TRIPLES = 12
_WORTH_PER_LEVEL, _WORTH_OF_LINE = 0.4, 0.45
"""How much of a pair's interaction a factor is expected to explain, against a coarsest one."""


def single_groups(basis: Basis, values: Ints, levels: int | None) -> list[Group]:
    """The terms of one input each. `values` counts each input's values, or is 0 if it is unused."""
    varied = np.flatnonzero(values > 2).tolist()
    room = BUDGET if np.count_nonzero(values) == 1 else BUDGET // 2
    groups: list[Group] = []
    for level in range((levels or _MOST_LEVELS) + 1):
        finer: list[Group] = [((i, level),) for i in varied if levels or values[i] > 2**level]
        size = basis.with_groups(groups + finer).size
        if level and not levels and size > room:
            break
        if size > limits.FEATURES:
            raise InputError(
                f"{len(varied):,} inputs with {levels or 1} levels need more than the limit of "
                f'{limits.FEATURES:,} features. Lower `levels`, or use features = "linear".'
            )
        if not finer:
            break
        groups += finer
    return groups


def product_groups(singles: Basis, values: Ints, strength: Floats) -> list[Group]:
    """The products that promise the most for their size. `strength` scores each pair of inputs."""
    used = np.flatnonzero(values).tolist()
    finest = min(singles.levels, _MOST_PRODUCT_LEVELS)
    levels = {i: [j for j in range(finest + 1) if values[i] > 2**j] or [0] for i in used}
    pairs = sorted(combinations(used, 2), key=lambda pair: -strength[pair])[:BUDGET]
    worth: dict[Group, float] = {
        ((a, j), (b, k)): strength[a, b] * _WORTH_PER_LEVEL ** (j + k)
        for a, b in pairs
        for j, k in product(levels[a], levels[b])
    }
    worth |= {((a, LINE), (b, LINE)): strength[a, b] * _WORTH_OF_LINE**2 for a, b in pairs}
    if len(used) <= _MOST_INPUTS_FOR_TRIPLES:
        for triple in combinations(used, 3):
            weakest = min(strength[pair] for pair in combinations(triple, 2))
            worth[tuple((i, 0) for i in triple)] = weakest
            worth[tuple((i, LINE) for i in triple)] = weakest * _WORTH_OF_LINE**3
    room = min(max(BUDGET - singles.size, _LEAST_PRODUCTS), limits.FEATURES - singles.size)
    groups = []
    for group in sorted(worth, key=lambda group: -worth[group] / singles.size_of(group)):
        if (size := singles.size_of(group)) <= room:
            groups.append(group)
            room -= size
    return groups
