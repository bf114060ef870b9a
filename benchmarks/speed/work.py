"""The common work: agent i descends ½‖x − θ_i‖² in 9 dimensions, with a constant step."""

import time

import numpy as np

DIMENSION = 9
STEP = 0.01


def targets(agents):
    return np.random.default_rng(0).normal(size=(agents, DIMENSION))


def scenario(agents, slots, network="ring", vectorized=True, **more):
    import rootmesh

    theta = targets(agents)
    return rootmesh.scenario(
        problem={
            "kind": "root",
            "function": lambda agent, x, rng: theta[agent] - x,
            "dimension": DIMENSION,
            "vectorized": vectorized,
        },
        network={"kind": network, "agents": agents},
        algorithm={"step": {"scale": STEP, "power": 0}, "bound": {"first": 100}},
        slots=slots,
        **more,
    )


def matrices(agents, network):
    from rootmesh.control.preparation import network_of

    schedule = network_of(scenario(agents, 1, network)).schedule
    return [schedule.matrix(phase) for phase in range(len(schedule.weights.phases))]


def bare_loop(agents, slots, network="ring"):
    """SciPy and a norm check, and nothing else. Gives the seconds and the estimates."""
    theta, phases = targets(agents), matrices(agents, network)
    x = np.zeros_like(theta)
    began = time.perf_counter()
    for slot in range(slots):
        x = phases[slot % len(phases)] @ x + STEP * (theta - x)
        x[np.linalg.norm(x, axis=1) > 100] = 0
    return time.perf_counter() - began, x
