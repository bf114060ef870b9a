"""Averaging the agents' normal equations: the default for regression."""

import numpy as np

from rootmesh.algorithms.base import Slot, State
from rootmesh.algorithms.learner import Learner
from rootmesh.arrays import Floats
from rootmesh.problems.base import LocalProblem
from rootmesh.problems.regression.solving import solve_ridge


class Moments(Learner):
    """(G_i, c_i) ← Σ_j w_ij (G_j, c_j) from (H_iᵀH_i, b_i), and W_i = (G_i + σ I)⁻¹ c_i.

    Both tend to the network's means, at a pace that the network sets and the data does not. G_i
    is symmetric, so only its triangle is sent.

    All agents use the features H_i T, for a common T that makes them roughly uncorrelated. That
    leaves W as it is, but a small ridge would else magnify the rounding of every slot.
    """

    def __init__(self, problem: LocalProblem, reset: Floats) -> None:
        super().__init__(problem, reset)
        self._whitening = self.settings["whitening"]
        self._penalty = self._whitening.T @ self._whitening
        self._triangle = np.triu_indices(len(self._whitening))
        places = np.zeros(self._whitening.shape, np.int64)
        places[self._triangle] = np.arange(len(self._triangle[0]))
        self._places = np.maximum(places, places.T)

    def start(self, x: Floats) -> State:
        whitening, rows = self._whitening, []
        for gram, cross in zip(self.local.gram, self.local.cross, strict=True):
            triangle = (whitening.T @ gram @ whitening)[self._triangle]
            rows.append(np.append(triangle, cross.reshape(-1, len(gram)) @ whitening))
        return {"moments": np.array(rows)}

    def message(self, state: State) -> Floats:
        return state["moments"]

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        return {"moments": mixed}

    def estimate(self, state: State) -> Floats:
        estimates = np.empty_like(self.local.cross)
        for estimate, moments in zip(estimates, state["moments"], strict=True):
            gram, cross = moments[self._places], moments[-len(estimate) :]
            cross = cross.reshape(-1, len(gram)).T
            weights = solve_ridge(gram, cross, self.local.ridge_share, self._penalty)
            estimate[:] = (self._whitening @ weights).T.ravel()
        return estimates
