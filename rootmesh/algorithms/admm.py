"""Decentralised ADMM with one exchange an iteration: the strong baseline for regression."""

import numpy as np
from msgspec.structs import replace

from rootmesh.algorithms.base import Slot, State
from rootmesh.algorithms.learner import Learner, mean_curvature, slots_per_halving, three_digits
from rootmesh.arrays import Floats
from rootmesh.problems.base import Facts, Run
from rootmesh.problems.regression.local import LocalRegression, times
from rootmesh.problems.regression.settings import Method, RegressionFacts
from rootmesh.queries.base import Inquiry
from rootmesh.topologies.schedule import Schedule


class Admm(Learner):
    """With m_i = Σ_j w_ij W_j:  α_i ← α_i + ρ (m_i − W_i), and then
    W_i ← (A_i + 2ρ I)⁻¹ (b_i + α_i + ρ (W_i + m_i)).

    This is ADMM for W_i = W_j with the penalty ρ w_ij on each link, an agent's own included. α_i
    stands for all of an agent's multipliers, and they sum to zero over the network.
    """

    needs_undirected = needs_fixed = True

    def __init__(self, problem: LocalRegression, reset: Floats) -> None:
        super().__init__(problem, reset)
        self._inverses = self.inverses(self.local.ridge_share + 2 * self.settings.rho)

    @classmethod
    def survey(cls, facts: RegressionFacts, run: Run, schedule: Schedule) -> Inquiry[Facts]:
        curvature = yield from mean_curvature(facts, run)
        rho = run.algorithm.rho or three_digits(
            curvature * max(1, slots_per_halving(schedule)) ** 0.5
        )
        return replace(facts, method=Method(rho=rho))

    @classmethod
    def notes(cls, facts: RegressionFacts, run: Run) -> list[str]:
        return [f"Penalty: ρ = {facts.method.rho:g}."]

    def start(self, x: Floats) -> State:
        return {"x": times(self._inverses, self.local.cross), "multipliers": np.zeros_like(x)}

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        x, rho = state["x"], self.settings.rho
        multipliers = state["multipliers"] + rho * (mixed - x)
        pull = self.local.cross + multipliers + rho * (x + mixed)
        return {"x": times(self._inverses, pull), "multipliers": multipliers}
