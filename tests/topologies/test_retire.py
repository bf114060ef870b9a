import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rootmesh.topologies.connectivity import parts
from rootmesh.topologies.retire import without

NONE = np.empty(0, dtype=np.int64)


def pairs(weights, phase):
    links = weights.phases[phase].links
    return set(weights.keys()[links].tolist())


def test_nothing_to_retire_returns_the_same_object(build):
    weights = build("ring", 4).schedule.weights
    assert without(weights, NONE, NONE) is weights


@settings(max_examples=200)
@given(
    st.integers(2, 16),
    st.sampled_from([0, 0.2, 0.6]),
    st.sampled_from([0, 0.05, 0.3, 0.8, 1]),
    st.integers(0, 2**32),
)
def test_any_retirement_leaves_sound_weights(build, dense, agents, dying, silent, seed):
    rng = np.random.default_rng(seed)
    matrices = []
    for shuffles in 1, 3, 20:
        shares = rng.dirichlet(np.ones(shuffles)) * 0.9
        mixed = sum(share * rng.permutation(np.eye(agents)) for share in shares)
        matrices.append(mixed + 0.1 * np.eye(agents))
    matrices.append((matrices[1] + matrices[1].T) / 2)
    matrices.append((np.eye(agents) + np.roll(np.eye(agents), 1, axis=0)) / 2)
    before = build("matrices", file=matrices).schedule.weights
    gone = rng.random(agents) < dying
    retired = np.flatnonzero((rng.random((agents, agents)) < silent) & ~np.eye(agents, dtype=bool))

    after = without(before, np.flatnonzero(gone), retired)

    assert not gone[after.senders].any() and not gone[after.receivers].any()
    audible = {key for key in retired.tolist() if not gone[list(divmod(key, agents))].any()}
    for phase, (old, new) in enumerate(zip(matrices, dense(after), strict=True)):
        assert not new.ravel()[retired].any()
        assert (new.diagonal() >= old.diagonal() - 1e-12).all()
        assert np.allclose(new, new.T) or not np.allclose(old, old.T)
        assert audible & pairs(before, phase) <= pairs(after, phase)


def test_symmetric_weight_moves_to_the_diagonals(build, dense):
    after = without(build("ring", 4).schedule.weights, np.array([3]), np.array([1 * 4 + 0]))
    expected = [[3, 0, 0, 0], [0, 2, 1, 0], [0, 1, 2, 0], [0, 0, 0, 3]]
    np.testing.assert_allclose(dense(after)[0] * 3, expected)
    assert parts(after, np.array([3])).tolist() in ([0, 1, 1, -1], [1, 0, 0, -1])


def test_an_absent_agent_is_bypassed_in_proportion(build, dense):
    before = build("halves", 12).schedule.weights
    old = dense(before)[0]
    expected = old + np.outer(old[:, 2], old[2]) / (1 - old[2, 2])
    expected[2] = expected[:, 2] = np.eye(12)[2]
    np.testing.assert_allclose(dense(without(before, np.array([2]), NONE))[0], expected)


def test_a_retired_bypass_stays_audible(build, dense):
    before = build("exponential", 8).schedule.weights
    bypass = 3 * 8 + 1
    after = without(before, np.array([2]), np.array([bypass]))
    assert bypass in pairs(after, 0)
    assert dense(after)[0][[3, 4], [1, 1]].tolist() == [0, 0.5]


def test_losing_many_agents_keeps_a_directed_schedule_sparse_and_connected(build, dense):
    before = build("halves", 600).schedule.weights
    absent = np.arange(150, 400)
    after = without(before, absent, NONE)
    dense(after)
    assert len(after.senders) < 4 * len(before.senders)
    assert parts(after, absent).max() == 0


@pytest.mark.parametrize("kind", ["exponential", "halves"])
@pytest.mark.parametrize(("agents", "cut_off"), [(8, 1), (8, 3), (200, 75)])
def test_each_side_of_a_partition_stays_whole(build, dense, kind, agents, cut_off):
    before = build(kind, agents).schedule.weights
    side = np.arange(agents) < cut_off
    after = without(before, NONE, before.keys()[side[before.senders] != side[before.receivers]])
    dense(after)
    labels = parts(after, NONE)
    assert len(set(labels[side])) == len(set(labels[~side])) == 1
    assert labels[0] != labels[-1]
