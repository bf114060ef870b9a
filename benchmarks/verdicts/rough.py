"""Runs with a given tolerance, under faults, with bad steps and cut short."""

import numpy as np
from scipy.optimize import brentq

import rootmesh

NETWORKS = ["ring", "path", "star", "complete", "gossip", "exponential", "halves", "small-world"]


def symmetric(rng, eigenvalues):
    basis = np.linalg.qr(rng.normal(size=(len(eigenvalues),) * 2))[0]
    return basis @ np.diag(eigenvalues) @ basis.T


def function_problem(rng, agents, unit):
    """A problem, and its solution as a function of the present agents."""
    dimension = int(rng.choice([1, 2, 3, 6]))
    centre = rng.normal(size=dimension) * rng.choice([0.3, 3, 300])
    targets = centre + rng.normal(size=(agents, dimension)) * rng.choice([0, 0.3, 2])
    condition = rng.choice([1, 10, 100])
    slopes = np.array([symmetric(rng, np.geomspace(1, condition, dimension)) for _ in targets])
    if rng.random() < 0.5:
        slopes = slopes[0] * rng.uniform(0.5, 2, (agents, 1, 1))
    noise = rng.choice([0, 0.1, 1, 5])
    # Real sensors ignore rng, so their noise does not cancel in the check's differences.
    sensor = np.random.default_rng(rng.integers(2**32)) if rng.random() < 0.4 else None

    def pull(who, x):
        return np.einsum("aij,aj->ai", slopes[who], targets[who] - x)

    def weighted_mean(who):
        return np.linalg.solve(slopes[who].sum(0), pull(who, 0).sum(0))

    def by_axis(shape):
        def solve(who):
            axes = targets[who].T
            return [
                brentq(lambda x, t=t: shape(t - x).sum(), t.min() - 1, t.max() + 1) for t in axes
            ]

        return solve

    kind, mean, solution = [
        ("root", pull, weighted_mean),
        ("root", lambda who, x: (targets[who] - x) ** 3, by_axis(lambda d: d**3)),
        ("root", lambda who, x: np.tanh(targets[who] - x), by_axis(np.tanh)),
        ("minimize", lambda who, x: (pull(who, x) * (targets[who] - x)).sum(1), weighted_mean),
        (
            "minimize",
            lambda who, x: np.hypot(1, targets[who] - x).sum(1),
            by_axis(lambda d: d / np.hypot(1, d)),
        ),
    ][rng.integers(5)]

    def function(who, x, draws):
        value = mean(who, x)
        return unit * (value + (sensor or draws).normal(0, noise, value.shape))

    return {
        "kind": kind,
        "function": function,
        "dimension": dimension,
        "vectorized": True,
    }, solution


def pca_problem(rng, agents, unit):
    covariance = unit * symmetric(rng, [rng.choice([11, 15, 30]), 10, 4, 1])
    if rng.random() < 0.5:
        return {"kind": "pca", "covariance": covariance}, lambda _: np.linalg.eigh(covariance)[1][
            :, -1
        ]
    factor = np.linalg.cholesky(covariance).T
    tables = [
        (rng.normal(size=(rng.integers(5, 200), 4)) + rng.normal(0, 0.3, 4)) @ factor
        for _ in range(agents)
    ]

    def solution(who):
        return np.linalg.eigh(np.cov(np.vstack([tables[agent] for agent in who]).T))[1][:, -1]

    return {"kind": "pca", "data": tables, "batch": [None, 4][rng.integers(2)]}, solution


def faults(rng, agents, slots):
    some = rng.choice(agents, agents // 2, replace=False).tolist()
    first, last = sorted(rng.integers(1, slots + 1, 2).tolist())
    return [
        [],
        [],
        [{"kind": "loss", "probability": 0.6, "receivers": some}],
        [{"kind": "loss", "probability": 0.3, "burst": 20}, {"kind": "delay", "slots": [0, 4]}],
        [{"kind": "partition", "agents": some, "first": first, "last": last}],
        [{"kind": "crash", "agents": some[:1], "first": first}],
        [{"kind": "crash", "agents": some[:1], "first": first, "last": last}],
    ][rng.integers(7)]


def rough(rng):
    agents, unit = int(rng.choice([4, 8, 16])), rng.choice([1e-6, 1, 1, 1e6])
    problem, solve = (pca_problem if rng.random() < 0.25 else function_problem)(rng, agents, unit)
    slots = int(rng.choice([20, 300, 1500, 4000, 4000]))
    algorithm = {"name": rng.choice(["dsaawet", "dsaawet", "tracking", "dsaa"])}
    if rng.random() < 0.35:
        scale = rng.choice([1e-3, 0.3, 2, 100]) / rng.choice([1, unit])
        algorithm["step"] = {"scale": scale, "offset": 1, "power": rng.choice([0, 0.7, 1, 1.5])}
    tolerance = rng.choice([0.01, 0.03, 0.03, 0.1])
    result = rootmesh.simulate(
        rootmesh.scenario(
            problem=problem,
            network={"kind": rng.choice(NETWORKS), "agents": agents},
            algorithm=algorithm,
            faults=faults(rng, agents, slots),
            slots=slots,
            tolerance=tolerance,
            seed=int(rng.integers(2**32)),
        )
    )
    present = np.array([agent for agent in range(agents) if str(agent) not in result.absent])
    solution = np.asarray(solve(present))
    if problem["kind"] == "pca" and solution @ result.estimate < 0:
        solution = -solution
    error = np.linalg.norm(result.estimates[present] - solution, axis=1).max()
    return result, solution, error / (tolerance * max(1, np.linalg.norm(solution)))
