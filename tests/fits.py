"""Tables, scenarios and independent least-squares answers for the regression tests."""

import numpy as np

import rootmesh

LOSS = {"kind": "loss", "probability": 0.3}


def curve(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, rows)
    return np.column_stack([x, np.sin(2 * x) + 2 * np.exp(-16 * x**2) + rng.normal(0, 0.1, rows)])


def plane(rows=400, inputs=3, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, inputs))
    return np.column_stack([x, 5 + x @ np.arange(1, inputs + 1) + rng.normal(0, noise, rows)])


def in_stretches(rows, agents):
    """A table for each agent, sorted by the first input."""
    return np.array_split(rows[np.argsort(rows[:, 0])], agents)


def scenario(data, agents=None, network="ring", algorithm=None, run=None, **problem):
    """The target is the last column, unless `problem` names another."""
    if "target" not in problem:
        problem["target"] = str((data[0] if isinstance(data, list) else data).shape[1])
    return rootmesh.scenario(
        problem={"kind": "regression", "data": data, **problem},
        network={"kind": network, "agents": agents},
        algorithm={"name": algorithm} if isinstance(algorithm, str) else algorithm,
        **(run or {}),
    )


def fit(*arguments, **settings):
    return rootmesh.simulate(scenario(*arguments, **settings))


def ridge_weights(model, rows, ridge):
    """The documented objective, solved by SVD without normal equations."""
    inputs = len(model.inputs)
    features = model.features(rows[:, :inputs])
    targets = (rows[:, inputs:] - model.target_mean) / model.target_scale
    width = features.shape[1]
    design = np.vstack([features, np.sqrt(ridge) * np.eye(width)])
    return np.linalg.lstsq(design, np.vstack([targets, np.zeros((width, targets.shape[1]))]))[0]


def least_squares(rows):
    """The intercept, and then the slopes."""
    design = np.column_stack([np.ones(len(rows)), rows[:, :-1]])
    lengths = np.linalg.norm(design, axis=0)
    return np.linalg.lstsq(design / lengths, rows[:, -1])[0] / lengths


def worst_gap(result, rows, weights):
    """How far any present agent's prediction is from that of `weights`, in target spreads."""
    present = [name not in result.absent for name in result.names]
    features = result.model.features(rows[:, : len(result.model.inputs)])
    estimates = result.estimates[present].reshape(sum(present), weights.shape[1], -1)
    return np.abs((estimates - weights.T) @ features.T).max()


def gap_to_ridge_fit(result, rows, ridge):
    return worst_gap(result, rows, ridge_weights(result.model, rows, ridge))


def rmse(predicted, actual):
    return np.sqrt(np.mean((predicted - actual) ** 2))
