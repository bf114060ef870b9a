from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rootmesh import InputError
from rootmesh.problems.draws import Draws, Occasion, Purpose

OCCASION = Occasion(Purpose.OBSERVATION, 5)


@given(st.sets(st.integers(0, 1999), min_size=1), st.sampled_from([(), (1,), (9,), (3, 700)]))
def test_an_agents_rows_do_not_depend_on_who_else_is_drawn(chosen, shape):
    def draw(agents):
        rng = Draws(3).rows(OCCASION, agents)
        return rng.normal(size=(len(agents), *shape)), rng.uniform(size=len(agents))

    agents = np.array(sorted(chosen))
    for some, every in zip(draw(agents), draw(np.arange(2000)), strict=True):
        np.testing.assert_array_equal(some, every[agents])


def test_seeds_purposes_slots_calls_and_agents_have_streams_of_their_own():
    occasions = [
        OCCASION,
        Occasion(Purpose.PROBE, 5),
        OCCASION._replace(slot=6),
        OCCASION._replace(call=1),
    ]
    values = [
        Draws(seed).stream(occasion, agent).random(50)
        for seed in (0, 1)
        for occasion in occasions
        for agent in (0, 1)
    ]
    assert len(np.unique(values)) == np.size(values)


def test_rows_follow_their_distributions():
    rng = Draws(0).rows(OCCASION, np.arange(5000))
    assert stats.kstest(rng.normal(2, 3, (5000, 4)).ravel(), stats.norm(2, 3).cdf).pvalue > 0.01
    assert stats.kstest(rng.uniform(-1, 3), stats.uniform(-1, 4).cdf).pvalue > 0.01


def test_a_shape_without_a_row_per_agent_is_refused():
    with pytest.raises(InputError, match="row for each agent"):
        Draws(0).rows(OCCASION, np.arange(8)).normal(size=3)


def test_a_stream_is_philox_placed_by_its_occasion():
    rng = Draws(3).stream(OCCASION, 7)
    rng.spawn(2)
    philox = np.random.Philox(counter=[0, 7, 0, 5], key=[3, 0])
    np.testing.assert_array_equal(rng.random(9), np.random.Generator(philox).random(9))


@pytest.mark.parametrize(
    "sample",
    [
        lambda rng: np.concatenate([child.random(4) for child in rng.spawn(2)]),
        lambda rng: rng.spawn(1)[0].spawn(1)[0].random(4),
        lambda rng: stats.qmc.Sobol(2, rng=rng).random(4),
        lambda rng: stats.qmc.Halton(2, rng=rng).random(4),
        lambda rng: stats.qmc.LatinHypercube(2, rng=rng).random(4),
    ],
)
def test_spawned_numbers_depend_on_seed_occasion_and_agent_alone(sample):
    def twice(rng):
        return sample(rng), sample(rng)

    draws = [Draws(0), Draws(1)]
    cases = list(product((0, 1), (OCCASION, OCCASION._replace(slot=6)), (0, 1))) * 2
    in_turn = [twice(draws[seed].stream(occasion, agent)) for seed, occasion, agent in cases]
    alone = [twice(Draws(seed).stream(occasion, agent)) for seed, occasion, agent in cases]
    np.testing.assert_array_equal(in_turn, alone)
    assert len(np.unique(alone)) == np.size(alone) / 2


def test_generators_spawned_by_a_vectorized_function_keep_a_row_per_agent():
    def draw(agents):
        rng = Draws(3).rows(OCCASION, agents)
        children = [*rng.spawn(2), *rng.spawn(1)]
        return np.array([each.random() for each in (rng, *children, *children[0].spawn(1))])

    every = draw(np.arange(50))
    np.testing.assert_array_equal(draw(np.array([3, 40])), every[:, [3, 40]])
    assert len(np.unique(every)) == every.size
