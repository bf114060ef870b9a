"""Sums over blocks equal the exact sum, rounded once."""

import math

import numpy as np
import pytest

from rootmesh.queries.summing import partial_sum, total


@pytest.mark.parametrize("agents", [1, 2, 7, 1000])
@pytest.mark.parametrize("blocks", [1, 2, 5])
def test_any_packing_gives_the_exact_sum(agents, blocks):
    rows = np.random.default_rng(agents).normal(size=(agents, 40)) * np.logspace(-150, 150, 40)
    rows[:, ::2] -= rows[:, ::2].mean(axis=0)  # Only rounding is left of these sums.
    found = total([partial_sum(block) for block in np.array_split(rows, blocks)])
    assert found.tolist() == [math.fsum(column) for column in rows.T]


def test_what_is_not_finite_adds_up_as_usual():
    rows = np.array([[np.inf, np.nan, 1], [1, 1, 1]])
    np.testing.assert_array_equal(total([partial_sum(rows)]), [np.inf, np.nan, 2])
