"""Small runs of every kind, each made once."""

from functools import cache

import numpy as np
import pandas as pd

import rootmesh

MARKUP = "<img src=x onerror=alert(1)>"
MATHTEXT = r"$\oops^$"
COLUMNS = [MARKUP, MATHTEXT, "_温度"]
SITES = ["<b>north</b>", "$south^$", "east\x1b[2J"]


def pull(agents, x, rng):
    return np.array([1.0, -2.0]) - x + rng.normal(0, 0.3, x.shape)


def push(agents, x, rng):
    return x + 1 + agents[:, None]


def root(kind, agents, function=pull, **settings):
    problem = {"kind": "root", "function": function, "dimension": 2, "vectorized": True}
    return rootmesh.scenario(problem=problem, network={"kind": kind, "agents": agents}, **settings)


def faulty():
    faults = [
        {"kind": "loss", "probability": 1, "senders": [0], "receivers": [1]},
        {"kind": "partition", "agents": [2, 3], "first": 20, "last": 60},
        {"kind": "crash", "agents": [4], "first": 100},
    ]
    algorithm = {"step": {"scale": 1}, "bound": {"first": 0.5}}
    return root("complete", 5, slots=300, faults=faults, algorithm=algorithm)


def pca():
    rows = np.random.default_rng(0).normal(size=(90, 3)) * [3, 1, 0.3]
    table = pd.DataFrame(rows, columns=COLUMNS).assign(site=SITES * 30)
    problem = {"kind": "pca", "data": table, "agent_column": "site", "components": 2}
    return rootmesh.scenario(problem=problem, network="ring", slots=100)


def regression():
    x = np.linspace(0, 6, 200)
    table = pd.DataFrame({MATHTEXT: x, MARKUP: np.sin(x) + 0.1 * np.cos(97 * x)})
    problem = {"kind": "regression", "data": table, "target": MARKUP, "holdout": 0.2}
    return rootmesh.scenario(problem=problem, network={"kind": "ring", "agents": 4})


def exploding(slots):
    algorithm = {"name": "dsaa", "step": {"scale": 1e6, "power": 0}}
    return root("ring", 3, push, slots=slots, algorithm=algorithm)


SCENARIOS = {
    "faulty": faulty,
    "pca": pca,
    "regression": regression,
    "huge": lambda: exploding(29),
    "overflowed": lambda: exploding(100),
    "one slot": lambda: root("star", 20, slots=1),
    "one agent": lambda: root("ring", 1, slots=20),
    "interrupted": lambda: root("ring", 3, slots=1000),
    "dense": lambda: root("complete", 130, slots=2, faults=[{"kind": "loss", "probability": 0.3}]),
    "many": lambda: root("exponential", 100_000, slots=2, algorithm={"step": {"scale": 1}}),
}


@cache
def result_of(name):
    watch = (lambda snapshot: snapshot.conductor.stop()) if name == "interrupted" else None
    return rootmesh.simulate(SCENARIOS[name](), watch=watch)
