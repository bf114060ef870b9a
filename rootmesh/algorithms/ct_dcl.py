"""Continuous-time distributed cooperative learning, integrated to fourth order."""

import math

import numpy as np

from rootmesh.algorithms.base import Slot, State
from rootmesh.algorithms.learner import Learner
from rootmesh.arrays import Floats
from rootmesh.problems.base import LocalProblem
from rootmesh.problems.regression.local import times

# c₁ + c₂ + c₃ = 2, c₂(c₁ + c₃) = 2/3 and c₁c₂c₃ = 1/6 match the exponential up to dt⁴.
_C2 = 1 - 1 / math.sqrt(3)
_HALF_GAP = math.sqrt((1 - _C2 / 2) ** 2 - 1 / (6 * _C2))
_NODES = (1 - _C2 / 2 - _HALF_GAP, _C2, 1 - _C2 / 2 + _HALF_GAP)
_STAGES = 4


class CtDcl(Learner):
    """dW_i/dt = γ A_i⁻¹ Σ_j w_ij (W_j − W_i), from W_i = A_i⁻¹ b_i.

    Each slot is one stage of a Runge-Kutta step: k₁ = f(W), k_{s+1} = f(W + c_s dt k_s), and then
    W ← W + dt (k₁ + k₂ + k₃ + k₄) / 4. On this linear equation that gives just what the classical
    method does. But with equal weights, a lost message counts the same in whichever stage the
    mixing step repays it, so the gradients keep their sum of zero. As in `DtDcl`, an agent keeps
    A_i W_i. The estimate is that of the last whole step.
    """

    def __init__(self, problem: LocalProblem, reset: Floats) -> None:
        super().__init__(problem, reset)
        self._inverses = self.inverses(self.local.ridge_share)

    def start(self, x: Floats) -> State:
        return self._begin_step(self.local.cross)

    def message(self, state: State) -> Floats:
        return state["trial"]

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        flow = self.settings["step"] * self.settings["dt"] * (mixed - state["trial"])
        flows, stage = state["flows"] + flow, int(state["stage"][0])
        if stage == _STAGES - 1:
            return self._begin_step(state["stock"] + flows / _STAGES)
        trial = times(self._inverses, state["stock"] + _NODES[stage] * flow)
        return state | {"trial": trial, "flows": flows, "stage": state["stage"] + 1}

    def _begin_step(self, stock: Floats) -> State:
        x = times(self._inverses, stock)
        stage = np.zeros(len(x), np.int64)
        return {"x": x, "stock": stock, "trial": x, "flows": np.zeros_like(x), "stage": stage}
