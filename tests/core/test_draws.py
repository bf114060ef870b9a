import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rootmesh import InputError
from rootmesh.core.draws import Draws, Occasion, Purpose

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
