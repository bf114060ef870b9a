"""Distributed average consensus on the agents' own fits: a baseline for regression."""

from rootmesh.algorithms.base import Slot, State
from rootmesh.algorithms.learner import Learner
from rootmesh.arrays import Floats
from rootmesh.problems.regression.local import times


class Dac(Learner):
    """W_i ← Σ_j w_ij W_j, from W_i = A_i⁻¹ b_i. Their mean is W* only if all A_i are equal."""

    def start(self, x: Floats) -> State:
        return {"x": times(self.inverses(self.local.ridge_share), self.local.cross)}

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        return {"x": mixed}
