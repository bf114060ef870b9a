"""Distributed stochastic approximation without truncations."""

from rootmesh.algorithms.base import Algorithm, Slot, State
from rootmesh.arrays import Floats


class Dsaa(Algorithm):
    """x_i ← Σ_j w_ij x_j + γ O_i. It blows up when early steps are too long for the function."""

    kinds = ("root", "minimize", "pca")
    forgets = True
    observes_ahead = True

    def update(self, state: State, mixed: Floats, slot: Slot) -> State:
        mixed += slot.step * slot.observe(state["x"])
        return {"x": mixed}
