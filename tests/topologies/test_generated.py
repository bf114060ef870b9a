import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rootmesh.errors import InputError

FIXED = [
    "ring",
    "path",
    "star",
    "grid",
    "complete",
    "geometric",
    "random",
    "regular",
    "small-world",
]
KINDS = [*FIXED, "halves", "gossip", "exponential"]


def links_of(matrices):
    graph = nx.from_numpy_array(matrices.sum(axis=0), create_using=nx.DiGraph)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_meets_a4(build, dense, kind):
    def check(agents, seed):
        schedule = build(kind, agents, seed=seed).schedule
        matrices = dense(schedule.weights)
        assert nx.is_strongly_connected(links_of(matrices))
        assert schedule.symmetric == np.allclose(matrices, matrices.transpose(0, 2, 1))
        assert schedule.fixed or kind not in FIXED
        np.testing.assert_allclose(schedule.matrix(0).toarray(), matrices[0], atol=1e-15)

    for agents in range(1, 7):
        check(agents, 0)
    settings(max_examples=10)(given(st.integers(7, 60), st.integers(0, 2**63 - 1))(check))()


@pytest.mark.parametrize(
    ("kind", "graph"),
    [
        ("ring", nx.cycle_graph(9)),
        ("path", nx.path_graph(9)),
        ("star", nx.star_graph(8)),
        ("complete", nx.complete_graph(9)),
        ("grid", nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4))),
    ],
)
def test_metropolis_weights_match_a_plain_loop(build, dense, kind, graph):
    expected = np.eye(len(graph))
    for one, other in graph.edges:
        weight = 1 / (1 + max(graph.degree[one], graph.degree[other]))
        expected[[one, other], [other, one]] = weight
        expected[[one, other], [one, other]] -= weight
    np.testing.assert_allclose(dense(build(kind, len(graph)).schedule.weights)[0], expected)


@given(st.integers(2, 20), st.data())
def test_regular_graphs_have_the_degree_asked_for(build, pairs, data):
    degree = data.draw(st.integers(2, 2 * pairs - 1))
    weights = build("regular", 2 * pairs, degree=degree).schedule.weights
    assert set(np.bincount(weights.receivers)) == {degree}


def test_geometric_links_the_pairs_within_the_radius(build, dense):
    network = build("geometric", 40, radius=0.4)
    distances = np.linalg.norm(network.positions[:, None] - network.positions, axis=2)
    assert np.array_equal(dense(network.schedule.weights)[0] > 0, distances <= 0.4)


def test_random_links_the_share_of_pairs_asked_for(build):
    links = len(build("random", 300, probability=0.2).schedule.weights.senders)
    assert links / (300 * 299) == pytest.approx(0.2, abs=0.01)


def test_halves_is_example_v3(build, dense):
    first, second, across = dense(build("halves", 200).schedule.weights)
    assert np.array_equal(first[100:], np.eye(200)[100:])
    assert np.array_equal(second[:100], np.eye(200)[:100])
    assert np.array_equal(across, np.kron(np.full((2, 2), 0.5), np.eye(100)))
    for block in first[:100, :100], second[100:, 100:]:
        assert np.sort(np.abs(np.linalg.eigvals(block)))[-2] < 0.8


def test_exponential_averages_a_power_of_two_in_one_period(build, dense):
    matrices = dense(build("exponential", 16).schedule.weights)
    np.testing.assert_allclose(np.linalg.multi_dot(list(matrices)), 1 / 16)


@pytest.mark.parametrize("agents", [8, 9, 12])
def test_gossip_draws_matchings_from_a_graph_of_degree_four(build, dense, agents):
    schedule = build("gossip", agents).schedule
    matrices = dense(schedule.weights)
    assert set(matrices.ravel()) <= {0, 0.5, 1}
    assert set(np.bincount(schedule.weights.receivers)) == {4}
    phases = schedule.phases(1, 6000)
    np.testing.assert_allclose(np.bincount(phases) / 6000, 1 / len(matrices), atol=0.02)
    assert np.array_equal(phases[99:200], schedule.phases(100, 200))


def test_phases_take_turns_from_slot_one(build):
    assert build("halves", 4).schedule.phases(1, 5).tolist() == [0, 1, 2, 0, 1]


@pytest.mark.parametrize("kind", ["geometric", "random", "regular", "halves", "gossip"])
def test_the_seed_fixes_the_graph(build, kind):
    one, same, other = (build(kind, 30, seed=seed).schedule.weights.keys() for seed in (1, 1, 2))
    assert np.array_equal(one, same)
    assert not np.array_equal(one, other)


@pytest.mark.parametrize(
    ("kind", "agents", "keys", "message"),
    [
        ("geometric", 30, {"radius": 0.01}, "not connected.*network.radius"),
        ("random", 30, {"probability": 0.0}, "30 parts.*network.probability"),
        ("random", 30, {"probability": 1e-300}, "30 parts"),
        ("regular", 4, {"degree": 1}, r"2 parts: \[0, 2\]; \[1, 3\]"),
        ("regular", 5, {"degree": 3}, "must be even"),
        ("regular", 5, {"degree": 5}, "only 4 others"),
        ("small-world", 10, {"degree": 3}, "must be even"),
        ("ring", 5, {"radius": 1.0}, "network.radius does not apply"),
        ("graph", 5, {}, "needs network.file"),
        ("complete", 10**6, {}, "limit"),
        ("random", 10**6, {"probability": 0.5}, "limit"),
        ("regular", 10**6, {"degree": 1000}, "limit"),
        ("exponential", 5 * 10**6, {}, "limit"),
        ("geometric", 20_000, {"radius": 1.0}, "limit"),
    ],
)
def test_bad_settings_are_refused(build, kind, agents, keys, message):
    with pytest.raises(InputError, match=message):
        build(kind, agents, **keys)
