"""ADMM whose central average is found by consensus: the usual baseline for regression."""

import math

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

_HALVINGS_PER_AVERAGE = 7


class AdmmAverage(Learner):
    """β_i = (H_iᵀH_i + ρ I)⁻¹ (b_i + ρ z − t_i);  z = mean(ρ β + t) / (σ + ρ);  t_i += ρ (β_i − z).

    The mean takes `rounds` slots of consensus. Each consensus goes on from where the last one
    ended, with the change in ρ β_i + t_i added, so what it leaves undone fades and is no bias.
    """

    def __init__(self, problem: LocalRegression, reset: Floats) -> None:
        super().__init__(problem, reset)
        self._inverses = self.inverses(self.settings.rho)

    @classmethod
    def survey(cls, facts: RegressionFacts, run: Run, schedule: Schedule) -> Inquiry[Facts]:
        rho = run.algorithm.rho or three_digits((yield from mean_curvature(facts, run)))
        rounds = max(1, math.ceil(_HALVINGS_PER_AVERAGE * slots_per_halving(schedule)))
        return replace(facts, method=Method(rho=rho, rounds=rounds))

    @classmethod
    def notes(cls, facts: RegressionFacts, run: Run) -> list[str]:
        method = facts.method
        return [f"Penalty: ρ = {method.rho:g}, with {method.rounds:,} slots for each average."]

    def start(self, x: Floats) -> State:
        zeros = np.zeros_like(x)
        return self._iterate(zeros, zeros, zeros)

    def message(self, state: State) -> Floats:
        return state["mean"]

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        if state["round"][0] + 1 < self.settings.rounds:
            return state | {"mean": mixed, "round": state["round"] + 1}
        rho, own = self.settings.rho, state["own"]
        z = mixed / (self.local.ridge_share + rho)
        return self._iterate(z, own - rho * z, mixed - own)

    def _iterate(self, z: Floats, multipliers: Floats, inflow: Floats) -> State:
        rho = self.settings.rho
        own = rho * times(self._inverses, self.local.cross + rho * z - multipliers) + multipliers
        return {"x": z, "own": own, "mean": own + inflow, "round": np.zeros(len(z), np.int64)}
