"""Discrete-time distributed cooperative learning."""

from msgspec.structs import replace

from rootmesh.algorithms.base import Slot, State
from rootmesh.algorithms.learner import Learner, dcl_method, dcl_slowness, step_varies
from rootmesh.arrays import Floats
from rootmesh.problems.base import Facts, Run
from rootmesh.problems.regression.local import LocalRegression, times
from rootmesh.problems.regression.settings import RegressionFacts
from rootmesh.queries.base import Inquiry
from rootmesh.topologies.schedule import Schedule


class DtDcl(Learner):
    """W_i ← W_i + γ A_i⁻¹ Σ_j w_ij (W_j − W_i), from W_i = A_i⁻¹ b_i.

    The gradients A_i W_i − b_i keep a sum of zero, so agents that agree are at W*. Each agent keeps
    A_i W_i, which is b_i plus all that has flowed in: that way rounding in A_i⁻¹ does not pile up,
    and what the mixing step repays for a lost message restores the sum.
    """

    needs_undirected = True

    def __init__(self, problem: LocalRegression, reset: Floats) -> None:
        super().__init__(problem, reset)
        self._inverses = self.inverses(self.local.ridge_share)
        self._step_varies = step_varies(problem.run)

    @classmethod
    def survey(cls, facts: RegressionFacts, run: Run, schedule: Schedule) -> Inquiry[Facts]:
        return replace(facts, method=(yield from dcl_method("dt-dcl", facts, run, schedule)))

    @classmethod
    def notes(cls, facts: RegressionFacts, run: Run) -> list[str]:
        if step_varies(run):
            return ["The step shrinks, though dt-dcl needs no more than a constant one: power = 0."]
        method = facts.method
        return [
            f"Step: a constant γ = {method.step:g}; the convergence theorem covers "
            f"γ < {method.step_bound:.3g}.{dcl_slowness('dt-dcl', method)}"
        ]

    def start(self, x: Floats) -> State:
        return self._holding(self.local.cross)

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        step = slot.step if self._step_varies else self.settings.step
        return self._holding(state["stock"] + step * (mixed - state["x"]))

    def _holding(self, stock: Floats) -> State:
        return {"x": times(self._inverses, stock), "stock": stock}
