"""What the regression algorithms have in common."""

import numpy as np

from rootmesh.algorithms.base import Algorithm
from rootmesh.arrays import Floats
from rootmesh.problems.base import LocalProblem
from rootmesh.problems.regression.local import LocalRegression


class Learner(Algorithm):
    """With A_i = H_iᵀH_i + σ I and b_i = H_iᵀY_i, the agents seek W* = (Σ A_i)⁻¹ Σ b_i.

    `start` ignores the estimates. It builds on each agent's own rows alone, which is what makes
    the sums right again for whichever agents are present.
    """

    kinds = ("regression",)

    def __init__(self, problem: LocalProblem, reset: Floats) -> None:
        super().__init__(problem, reset)
        assert isinstance(problem, LocalRegression)
        self.local = problem
        self.settings = problem.facts["method"]

    def inverses(self, shift: float) -> Floats:
        """(H_iᵀH_i + shift I)⁻¹ for each agent."""
        gram = self.local.gram
        return np.asarray(np.linalg.inv(gram + shift * np.eye(gram.shape[1])), float)
