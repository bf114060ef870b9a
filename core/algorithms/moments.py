"""Averaging the agents' normal equations: the default for regression."""

import numpy as np

from rootmesh.core.algorithms.base import Slot, State
from rootmesh.core.problems.base import LocalProblem
from rootmesh.core.regression.learner import Learner
from rootmesh.core.regression.solving import solve_ridge
from rootmesh.topologies.arrays import Floats


class Moments(Learner):
    """(G_i, c_i) ← Σ_j w_ij (G_j, c_j) from (H_iᵀH_i, b_i), and W_i = (G_i + σ I)⁻¹ c_i.

    Both tend to the network's means, at a pace that the network sets and the data does not. G_i
    is symmetric, so only its triangle is sent.
    """

    def __init__(self, problem: LocalProblem, reset: Floats) -> None:
        super().__init__(problem, reset)
        size = self.local.gram.shape[1]
        self._triangle = np.triu_indices(size)
        places = np.zeros((size, size), np.int64)
        places[self._triangle] = np.arange(len(self._triangle[0]))
        self._places = np.maximum(places, places.T)

    def start(self, x: Floats) -> State:
        triangles = self.local.gram[:, *self._triangle]
        return {"moments": np.ascontiguousarray(np.hstack([triangles, self.local.cross]))}

    def message(self, state: State) -> Floats:
        return state["moments"]

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        return {"moments": mixed}

    def estimate(self, state: State) -> Floats:
        estimates = np.empty_like(self.local.cross)
        for estimate, moments in zip(estimates, state["moments"], strict=True):
            cross = moments[-len(estimate) :].reshape(-1, len(self._places)).T
            weights = solve_ridge(moments[self._places], cross, self.local.ridge_share)
            estimate[:] = weights.T.ravel()
        return estimates
