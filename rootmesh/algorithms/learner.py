"""What the regression algorithms have in common."""

import math

import numpy as np

from rootmesh.algorithms.base import Algorithm
from rootmesh.arrays import Floats
from rootmesh.errors import InputError
from rootmesh.problems.base import Run
from rootmesh.problems.regression.local import LocalRegression
from rootmesh.problems.regression.settings import Method, RegressionFacts
from rootmesh.problems.regression.totals import Eigenvalues, ask_sums
from rootmesh.queries.base import Inquiry, ask
from rootmesh.topologies.mixing import measure_mixing
from rootmesh.topologies.names import a_few
from rootmesh.topologies.schedule import Schedule

_SINGULAR = 1e-12
_SHARE_OF_BOUND = 0.9
_DENSE_AGENTS = 1_000


class Learner(Algorithm):
    """With A_i = H_iᵀH_i + σ I and b_i = H_iᵀY_i, the agents seek W* = (Σ A_i)⁻¹ Σ b_i.

    `start` ignores the estimates. It builds on each agent's own rows alone, which is what makes
    the sums right again for whichever agents are present.
    """

    uses_step = False

    def __init__(self, problem: LocalRegression, reset: Floats) -> None:
        super().__init__(problem, reset)
        self.local, self.settings = problem, problem.facts.method

    @classmethod
    def solves(cls, kind: str) -> bool:
        return kind == "regression"

    def inverses(self, shift: float) -> Floats:
        """(H_iᵀH_i + shift I)⁻¹ for each agent."""
        gram = self.local.gram
        return np.asarray(np.linalg.inv(gram + shift * np.eye(gram.shape[1])), float)


def curvatures(name: str, facts: RegressionFacts, run: Run) -> Inquiry[tuple[float, float]]:
    """The least and greatest eigenvalues of any A_i, for an algorithm that must invert them all."""
    ends = np.concatenate((yield from ask(Eigenvalues(facts.basis))))
    least, greatest = ends.T + facts.ridge / len(run.names)
    if len(singular := np.flatnonzero(least <= _SINGULAR * greatest)):
        raise InputError(
            f"{name} needs each agent to have a fit of its own, but the rows of "
            f"{a_few(run.names, singular)} are too few or too alike: A_i is singular. "
            "Use moments, the default, or raise `ridge`."
        )
    return float(least.min()), float(greatest.max())


def mean_curvature(facts: RegressionFacts, run: Run) -> Inquiry[float]:
    """The geometric mean of the least and greatest pooled curvature: near ADMM's best penalty."""
    sums = yield from ask_sums(facts.basis.unpacked(), facts.rows)
    ends = (np.linalg.eigvalsh(sums.gram)[[0, -1]].clip(0) + facts.ridge) / len(run.names)
    return math.sqrt(ends[0] * ends[1])


def slots_per_halving(schedule: Schedule) -> float:
    return measure_mixing(schedule).slots_per_halving if schedule.weights.agents > 1 else 0.0


def dcl_method(name: str, facts: RegressionFacts, run: Run, schedule: Schedule) -> Inquiry[Method]:
    """The step of cooperative learning, with the bounds behind it."""
    least, greatest = yield from curvatures(name, facts, run)
    agents, second, widest = len(run.names), 0.0, 2.0
    if schedule.fixed and 1 < agents <= _DENSE_AGENTS:  # Otherwise only the bound on η is known.
        laplacian = np.eye(agents) - schedule.matrix(0).toarray()
        second, widest = np.linalg.eigvalsh(laplacian)[[1, -1]].tolist()
    bound = min(greatest / (2 * (second or widest)), least / widest)
    step = run.algorithm.step.scale if run.algorithm.step else three_digits(_SHARE_OF_BOUND * bound)
    return Method(None, step, bound, least, greatest, widest, second)


def dcl_slowness(name: str, method: Method) -> str:
    if (ratio := method.Theta / method.theta) <= 100:
        return ""
    return (
        f" The eigenvalues of the agents' A_i differ by a factor of {ratio:,.0f}, and {name} "
        "is slow in proportion. A larger `ridge` helps; moments, the default, needs none."
    )


def step_varies(run: Run) -> bool:
    return run.algorithm.step is not None and run.algorithm.step.power != 0


def three_digits(value: float) -> float:
    return float(f"{value:.3g}")
