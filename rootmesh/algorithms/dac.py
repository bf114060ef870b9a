"""Distributed average consensus on the agents' own fits: a baseline for regression."""

from rootmesh.algorithms.base import Slot, State
from rootmesh.algorithms.learner import Learner, curvatures
from rootmesh.arrays import Floats
from rootmesh.problems.base import Facts, Run
from rootmesh.problems.regression.local import times
from rootmesh.problems.regression.settings import RegressionFacts
from rootmesh.queries.base import Inquiry
from rootmesh.topologies.schedule import Schedule


class Dac(Learner):
    """W_i ← Σ_j w_ij W_j, from W_i = A_i⁻¹ b_i. Their mean is W* only if all A_i are equal."""

    if_stalled = (
        "dac only averages the agents' own fits. Use moments, the default, for the pooled one."
    )

    @classmethod
    def survey(cls, facts: RegressionFacts, run: Run, schedule: Schedule) -> Inquiry[Facts]:
        yield from curvatures("dac", facts, run)
        return facts

    @classmethod
    def notes(cls, facts: RegressionFacts, run: Run) -> list[str]:
        return ["dac averages the agents' own fits, which is not the fit to all rows."]

    def start(self, x: Floats) -> State:
        return {"x": times(self.inverses(self.local.ridge_share), self.local.cross)}

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        return {"x": mixed}
