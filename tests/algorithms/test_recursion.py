"""DSAAWET against a plain loop over equations 6 to 9, and the paper's claims about σ."""

import numpy as np
import pytest
from cases import simulate
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

import rootmesh
from rootmesh.algorithms.dsaawet import Dsaawet


def directed_schedule(rng, agents, period):
    """Mixtures of the identity and permutations; a cycle in one phase connects them."""
    identity = np.eye(agents)
    matrices = []
    for phase in range(period):
        permutations = [identity[rng.permutation(agents)] for _ in range(rng.integers(0, 3))]
        if phase == 0:
            permutations.append(np.roll(identity, 1, axis=1))
        shares = rng.uniform(0.3, 1, len(permutations) + 1)
        matrices.append(np.tensordot(shares / shares.sum(), [identity, *permutations], 1))
    return np.array(matrices)


def plain_loop(matrices, observe, start, reset, step, bound, slots):
    x, sigma = [row.copy() for row in start], [0] * len(start)
    for k in range(1, slots + 1):
        w = matrices[(k - 1) % len(matrices)]
        next_x, next_sigma = [], []
        for i in range(len(x)):
            neighbours = [j for j in range(len(x)) if w[i, j] > 0]
            highest = max(sigma[j] for j in neighbours)
            observation = observe(i, k, x[i])
            if sigma[i] < highest:
                candidate = reset
            else:
                mixed = sum(w[i, j] * (x[j] if sigma[j] == highest else reset) for j in neighbours)
                candidate = mixed + step(k) * observation
            outside = np.linalg.norm(candidate) > bound(highest)
            next_x.append(reset if outside else candidate)
            next_sigma.append(highest + int(outside))
        x, sigma = next_x, next_sigma
    return np.array(x), np.array(sigma)


# A loss of probability zero sends every message through the accounts for lossy links.
@pytest.mark.parametrize("faults", [[], [{"kind": "loss", "probability": 0}]])
@pytest.mark.parametrize("slots", [7, 150])
@pytest.mark.parametrize("seed", range(5))
def test_estimates_and_truncations_match_the_equations(seed, slots, faults):
    rng = np.random.default_rng(seed)
    agents = 6
    matrices = directed_schedule(rng, agents, period=3)
    targets, start = rng.normal(0, 3, (2, agents, 2))
    reset = np.array([0.3, -0.2])
    noises = [[] for _ in range(agents)]

    def function(agent, x, rng):
        noises[agent].append(rng.normal(size=2))
        return (targets[agent] - x) ** 3 + noises[agent][-1]

    result = rootmesh.simulate(
        rootmesh.scenario(
            problem={"kind": "root", "function": function, "dimension": 2},
            network=matrices,
            algorithm={
                "step": {"scale": 0.7, "offset": 2, "power": 0.8},
                "bound": {"first": 1.5, "growth": 1.7},
                "reset": reset,
                "start": start,
            },
            slots=slots,
            faults=faults,
        )
    )
    x, sigma = plain_loop(
        matrices,
        lambda i, k, x: (targets[i] - x) ** 3 + noises[i][k - 1],
        start,
        reset,
        lambda k: 0.7 / (k + 2) ** 0.8,
        lambda sigma: 1.5 * 1.7**sigma,
        slots,
    )
    assert sigma.max() > 1
    np.testing.assert_array_equal(result.truncations, sigma)
    np.testing.assert_allclose(result.estimates, x, rtol=1e-10, atol=1e-10)


RESET = np.array([0.5, -0.25])


def history(seed, agents, period):
    rng = np.random.default_rng(seed)
    matrices = directed_schedule(rng, agents, period)
    targets = rng.normal(0, 4, (agents, 2))
    states = []

    class Recorded(Dsaawet):
        def update(self, state, mixed, slot):
            states.append(super().update(state, mixed, slot))
            return states[-1]

    simulate(
        lambda agents, x, rng: (targets[agents] - x) ** 3 + rng.normal(size=x.shape),
        dimension=2,
        network=matrices,
        algorithm={"name": Recorded, "step": {"scale": 1}, "reset": RESET},
        slots=60,
        seed=seed,
    )
    sigma = np.array([np.zeros(agents, int)] + [state["truncations"] for state in states])
    return matrices, np.array([state["x"] for state in states]), sigma


runs = given(st.integers(0, 10**6), st.integers(2, 6), st.integers(1, 3))


@runs
def test_a_rising_truncation_number_puts_the_estimate_at_the_reset_point(seed, agents, period):
    _, x, sigma = history(seed, agents, period)
    rises = np.diff(sigma, axis=0)
    assert (rises >= 0).all() and rises.any()
    assert (x[rises > 0] == RESET).all()


@runs
def test_truncation_numbers_spread_within_period_times_distance(seed, agents, period):
    matrices, _, sigma = history(seed, agents, period)
    hops = shortest_path(matrices.sum(axis=0).T.copy(), unweighted=True).astype(int)
    for (i, j), distance in np.ndenumerate(hops):
        lag = period * distance
        assert (sigma[lag:, j] >= sigma[: len(sigma) - lag, i]).all()
    for level in range(1, sigma.max() + 1):
        deadline = np.argmax(sigma.max(axis=1) >= level) + period * hops.max()
        if deadline < len(sigma):
            assert (sigma[deadline] == level).all() or sigma[deadline].max() > level


def test_a_nan_observation_truncates_past_the_overflow_of_the_bound():
    result = simulate(
        lambda agents, x, rng: x * np.nan, algorithm={"step": {"scale": 1}}, slots=1100
    )
    assert (result.truncations == 1100).all() and (result.estimates == 0).all()
    assert result.cause == "still truncating"


def test_minimize_takes_randomized_differences_with_independent_noise():
    calls = []

    def cost(agent, x, rng):
        calls.append((x.copy(), rng.normal()))
        return (x**2).sum() + calls[-1][1]

    start = np.array([1.0, 2.0, 3.0])
    problem = {"kind": "minimize", "function": cost, "dimension": 3}
    result = rootmesh.simulate(
        rootmesh.scenario(
            problem=problem | {"perturbation": {"scale": 0.5, "power": 0.25}},
            network={"kind": "ring", "agents": 1},
            algorithm={"step": {"scale": 0.1}, "bound": {"first": 100}, "start": start},
            slots=20,
        )
    )
    x, directions = start, set()
    for k in range(1, 21):
        (ahead, noise_ahead), (behind, noise_behind) = calls[2 * k - 2 : 2 * k]
        alpha, delta = 0.5 / k**0.25, np.sign(ahead - behind)
        np.testing.assert_allclose([ahead, behind], [x + alpha * delta, x - alpha * delta])
        assert noise_ahead != noise_behind
        difference = (ahead**2).sum() + noise_ahead - (behind**2).sum() - noise_behind
        x = x - 0.1 / k * difference / (2 * alpha) * delta
        directions.add(tuple(delta))
    assert len(directions) > 4
    np.testing.assert_allclose(result.estimate, x)
