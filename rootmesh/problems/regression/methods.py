"""What each regression algorithm needs of the network and the data, and its default settings.

θ and Θ are the least and greatest eigenvalues of any A_i. λ₂ and η are the second least and the
greatest of the Laplacian I − W.
"""

import math

import numpy as np

from rootmesh import catalogue
from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.arrays import Floats
from rootmesh.data.networks.network import Network
from rootmesh.errors import InputError
from rootmesh.problems.regression.features.basis import Basis
from rootmesh.problems.regression.keys import step_varies
from rootmesh.problems.regression.solving import whitening
from rootmesh.problems.regression.sums import ask_sums
from rootmesh.schema import limits
from rootmesh.schema.scenario import Scenario
from rootmesh.topologies.mixing import measure_mixing
from rootmesh.topologies.names import a_few
from rootmesh.topologies.schedule import Schedule

_UNDIRECTED_ONLY = ("dt-dcl", "ct-dcl", "admm")
_FIXED_ONLY = ("ct-dcl", "admm")
_INVERTING = ("dt-dcl", "ct-dcl", "dac")
_USE_DEFAULT = "Use moments, the default"
_SINGULAR = 1e-12
_SHARE_OF_BOUND = 0.9
_FASTEST_DECAY_PER_STEP = 2.0
"""γ dt η / θ. Runge-Kutta is stable up to 2.78, but not on values that lost messages left stale."""
_HALVINGS_PER_AVERAGE = 7
_DENSE_AGENTS = 1_000
_WHITENING_ROWS = 50_000


def refuse_network(scenario: Scenario, schedule: Schedule) -> None:
    name, kind = catalogue.algorithm_name(scenario), scenario.network.kind
    if name in _UNDIRECTED_ONLY and not schedule.symmetric:
        raise InputError(
            f"{name} needs links that weigh the same both ways, but this {kind} network is "
            f"directed. {_USE_DEFAULT}, which works on any network."
        )
    if name in _FIXED_ONLY and not schedule.fixed:
        raise InputError(
            f"{name} needs the same links in every slot, but this {kind} network switches. "
            f"{_USE_DEFAULT}, or dt-dcl."
        )
    if name == "ct-dcl" and step_varies(scenario):
        raise InputError("ct-dcl needs a constant γ. Add power = 0 to algorithm.step.")


def refuse_size(scenario: Scenario, network: Network, features: int) -> None:
    """Every agent keeps a square of features, and with `moments` so does each link."""
    agents, squares = len(network.names), len(network.names)
    fewer = "fewer `levels` or `columns`"
    if catalogue.algorithm_name(scenario) == "moments":
        squares += len(network.schedule.weights.senders) // 2
        if agents * features**2 <= limits.ESTIMATE_FLOATS:
            fewer += ", a sparser network, or admm, whose messages are small"
    if squares * features**2 > limits.ESTIMATE_FLOATS:
        raise InputError(
            f"{agents:,} agents with {features:,} features need {squares * features**2:,} numbers, "
            f"past the limit of {limits.ESTIMATE_FLOATS:,}. Use {fewer}."
        )


def method_settings(
    scenario: Scenario, network: Network, basis: Basis, ridge: float, rows: int
) -> Inquiry[Record]:
    """The scenario's `step`, `dt` and `rho`, or their defaults, with the bounds behind them."""
    name, share = catalogue.algorithm_name(scenario), ridge / len(network.names)
    if name == "moments":
        return {"whitening": (yield from _whitening(basis, ridge, rows))}
    if name in _INVERTING:
        answers = yield Ask("eigenvalues", {"basis": basis.as_record(), "thinning": 1})
        least, greatest = np.concatenate([answer["ends"] for answer in answers]).T + share
        if len(singular := np.flatnonzero(least <= _SINGULAR * greatest)):
            raise InputError(
                f"{name} needs each agent to have a fit of its own, but the rows of "
                f"{a_few(network.names, singular)} are too few or too alike: A_i is singular. "
                f"{_USE_DEFAULT}, or raise `ridge`."
            )
        if name != "dac":
            return _dcl(scenario, network.schedule, float(least.min()), float(greatest.max()))
    elif name in ("admm", "admm-average"):
        sums = yield from ask_sums(basis, rows)
        ends = np.linalg.eigvalsh(sums.gram)[[0, -1]].clip(0) / len(network.names) + share
        return _admm(scenario, network.schedule, math.sqrt(ends[0] * ends[1]))
    return {}


def _whitening(basis: Basis, ridge: float, rows: int) -> Inquiry[Floats]:
    """A rough one will do. Without a ridge, the features are linear and decorrelated already."""
    if not ridge:
        return np.eye(basis.size)
    thinning = math.ceil(rows / _WHITENING_ROWS)
    sums = yield from ask_sums(basis, rows, thinning)
    return whitening(sums.gram * thinning + ridge * np.eye(basis.size))


def _dcl(scenario: Scenario, schedule: Schedule, least: float, greatest: float) -> Record:
    second, widest = _laplacian_ends(schedule)
    bound = min(greatest / (2 * (second or widest)), least / widest)
    given = scenario.algorithm.step
    step = given.scale if given else _rounded(_SHARE_OF_BOUND * bound)
    found = {"step": step, "step_bound": bound, "theta": least, "Theta": greatest}
    found |= {"eta": widest} | ({"lambda_2": second} if second else {})
    if catalogue.algorithm_name(scenario) == "ct-dcl":
        stable = _FASTEST_DECAY_PER_STEP * least / (step * widest)
        found["dt"] = scenario.algorithm.dt or _rounded(stable)
    return found


def _admm(scenario: Scenario, schedule: Schedule, curvature: float) -> Record:
    """The best penalty is near the geometric mean of the least and greatest curvature."""
    halving = measure_mixing(schedule).slots_per_halving if schedule.weights.agents > 1 else 0.0
    if catalogue.algorithm_name(scenario) == "admm":
        return {"rho": scenario.algorithm.rho or _rounded(curvature * max(1, halving) ** 0.5)}
    rounds = max(1, math.ceil(_HALVINGS_PER_AVERAGE * halving))
    return {"rho": scenario.algorithm.rho or _rounded(curvature), "rounds": rounds}


def _laplacian_ends(schedule: Schedule) -> tuple[float | None, float]:
    """λ₂ and η. Where the network switches or is large, only the bound of 2 on η."""
    agents = schedule.weights.agents
    if not schedule.fixed or not 1 < agents <= _DENSE_AGENTS:
        return None, 2.0
    eigenvalues = np.linalg.eigvalsh(np.eye(agents) - schedule.matrix(0).toarray())
    return float(eigenvalues[1]), float(eigenvalues[-1])


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def method_notes(scenario: Scenario, method: Record) -> list[str]:
    name = catalogue.algorithm_name(scenario)
    if name == "dac":
        return ["dac averages the agents' own fits, which is not the fit to all rows."]
    if "rho" in method:
        rounds = f", with {method['rounds']:,} slots for each average" if "rounds" in method else ""
        return [f"Penalty: ρ = {method['rho']:g}{rounds}."]
    if "step" not in method:
        return []
    if step_varies(scenario):
        return [f"The step shrinks, though {name} needs no more than a constant one: power = 0."]
    note = f"Step: a constant γ = {method['step']:g}"
    if name == "ct-dcl":
        note += f" and dt = {method['dt']:g}, at four slots for each dt."
    else:
        note += f"; the convergence theorem covers γ < {method['step_bound']:.3g}."
    if (ratio := method["Theta"] / method["theta"]) > 100:
        note += (
            f" The eigenvalues of the agents' A_i differ by a factor of {ratio:,.0f}, and {name} "
            "is slow in proportion. A larger `ridge` helps; moments, the default, needs none."
        )
    return [note]
