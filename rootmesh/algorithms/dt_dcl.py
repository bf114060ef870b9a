"""Discrete-time distributed cooperative learning."""

from rootmesh.algorithms.base import Slot, State
from rootmesh.algorithms.learner import Learner
from rootmesh.arrays import Floats
from rootmesh.problems.base import LocalProblem
from rootmesh.problems.regression.keys import step_varies
from rootmesh.problems.regression.local import times


class DtDcl(Learner):
    """W_i ← W_i + γ A_i⁻¹ Σ_j w_ij (W_j − W_i), from W_i = A_i⁻¹ b_i.

    The gradients A_i W_i − b_i keep a sum of zero, so agents that agree are at W*. Each agent keeps
    A_i W_i, which is b_i plus all that has flowed in: that way rounding in A_i⁻¹ does not pile up,
    and what the mixing step repays for a lost message restores the sum.
    """

    def __init__(self, problem: LocalProblem, reset: Floats) -> None:
        super().__init__(problem, reset)
        self._inverses = self.inverses(self.local.ridge_share)
        self._step_varies = step_varies(problem.scenario)

    def start(self, x: Floats) -> State:
        return self._holding(self.local.cross)

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        step = slot.step if self._step_varies else self.settings["step"]
        return self._holding(state["stock"] + step * (mixed - state["x"]))

    def _holding(self, stock: Floats) -> State:
        return {"x": times(self._inverses, stock), "stock": stock}
