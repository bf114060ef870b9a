"""Averaging the agents' normal equations: the default for regression."""

import math

import numpy as np

from rootmesh.algorithms.base import Slot, State
from rootmesh.algorithms.learner import Choice, Learner, Survey
from rootmesh.arrays import Floats
from rootmesh.problems.regression.local import LocalRegression
from rootmesh.problems.regression.problem import RegressionProblem
from rootmesh.problems.regression.settings import Method
from rootmesh.problems.regression.solving import solve_ridge, whitening
from rootmesh.problems.regression.totals import ask_sums
from rootmesh.topologies.schedule import Schedule

_WHITENING_ROWS = 50_000
"""A rough whitening will do, so it is found from about this many rows."""


class Moments(Learner):
    """(G_i, c_i) ← Σ_j w_ij (G_j, c_j) from (H_iᵀH_i, b_i), and W_i = (G_i + σ I)⁻¹ c_i.

    Both tend to the network's means, at a pace that the network sets and the data does not. G_i
    is symmetric, so only its triangle is sent.

    All agents use the features H_i T, for a common T that makes them roughly uncorrelated. That
    leaves W as it is, and keeps a small ridge from magnifying the rounding of every slot.
    """

    if_stalled = "Rounding limits this fit. Raise `ridge` or the tolerance."

    def __init__(self, problem: LocalRegression, reset: Floats) -> None:
        super().__init__(problem, reset)
        assert self.settings.whitening is not None
        self._whitening = self.settings.whitening
        self._penalty = self._whitening.T @ self._whitening
        self._triangle = np.triu_indices(len(self._whitening))
        places = np.zeros(self._whitening.shape, np.int64)
        places[self._triangle] = np.arange(len(self._triangle[0]))
        self._places = np.maximum(places, places.T)

    @classmethod
    def reserve(cls, problem: RegressionProblem, schedule: Schedule) -> None:
        problem.gram_links = len(schedule.weights.senders) // 2

    @classmethod
    def choose(cls, survey: Survey) -> Choice:
        facts, basis = survey.facts, survey.facts.basis
        factor = np.eye(basis.size)  # Without a ridge, the features are decorrelated already.
        if facts.ridge:
            thinning = math.ceil(facts.rows / _WHITENING_ROWS)
            sums = yield from ask_sums(basis, facts.rows, thinning)
            factor = whitening(sums.gram * thinning + facts.ridge * factor)
        return Method(whitening=factor)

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
