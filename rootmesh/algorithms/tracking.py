"""Gradient tracking with expanding truncations."""

import numpy as np

from rootmesh.algorithms.base import Slot, State, Stochastic
from rootmesh.algorithms.dsaawet import truncate
from rootmesh.arrays import Floats


class Tracking(Stochastic):
    """x_i ← Σ_j w_ij (x_j + γ y_j), then y_i ← Σ_j w_ij y_j + O_i(new x_i) − O_i(old x_i).

    The trackers y sum to the observations, so each follows the network's mean observation, and
    unlike agents leave no error even at a constant step. An agent that truncates drops its old
    observation, and those with a lower truncation number count as zero, which keeps that sum.
    """

    caution = 0.4

    def start(self, x: Floats) -> State:
        return {
            "x": x,
            "tracker": np.zeros_like(x),
            "observed": np.zeros_like(x),
            "truncations": np.zeros(len(x), np.int64),
        }

    def message(self, state: State) -> Floats:
        return np.concatenate([state["x"], state["tracker"]], axis=1)

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        dimension = len(self.reset)
        tracker, old = mixed[:, dimension:], state["observed"]
        x = mixed[:, :dimension] + slot.step * tracker
        levels = truncate(x, state["truncations"], slot, self.reset)
        if levels is not state["truncations"]:
            tracker[levels > slot.highest] = 0
            old = np.where((levels > state["truncations"])[:, None], 0, old)
        new = slot.observe(x).copy()  # The function may reuse its array.
        return {"x": x, "tracker": tracker + new - old, "observed": new, "truncations": levels}

    def reset_message(self, width: int) -> Floats:
        return np.concatenate([self.reset, np.zeros_like(self.reset)])
