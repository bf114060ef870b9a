"""An algorithm's state comes back from a checkpoint just as it was."""

import numpy as np
import pytest
from daemons import problems
from daemons.world import World

import rootmesh
from rootmesh.agents.block import Position
from rootmesh.node import memory

STATE = {
    "single": np.float32([[0.1, 0.2]]),
    "unsigned": np.uint64([2**64 - 1]),
    "complex": np.array([1 + 2j]),
    "narrow": np.int8([-3]),
    "scalar": np.float32(0.1),
    "no axes": np.array(7, np.uint16),
    "five axes": np.ones((1, 2, 1, 2, 1), np.float16),
    "by column": np.arange(6.0).reshape(2, 3).T,
}


def test_every_type_of_array_is_kept():
    store = memory.store_block(0, b"run", 0, Position(1, 5), STATE)
    remembered = memory.SavedState({store.name: store.content})
    remembered.read_blocks("agent 0")
    for name, value in remembered.take(b"run", 0, 1, 5).items():
        assert type(value) is type(STATE[name]) and (name == "scalar" or value.flags.writeable)
        np.testing.assert_array_equal(value, STATE[name], strict=True)


@pytest.mark.parametrize("value", [np.array([{}]), {1, 2}, 2**64])
def test_a_state_that_cannot_be_saved_is_bad_input(value):
    with pytest.raises(rootmesh.InputError, match="not a dict of arrays"):
        memory.store_block(0, b"run", 0, Position(1, 5), {"state": value})


class Dithered(rootmesh.Algorithm):
    def start(self, x):
        words = np.full(x.shape, 2**63 + 1, np.uint64)
        return {"x": x, "words": words, "phase": x + 1j, "mean": x.astype(np.float32)}

    def update(self, state, mixed, slot):
        words = state["words"] * np.uint64(6364136223846793005) + np.uint64(1)
        phase, mean = state["phase"] * np.exp(0.3j), state["mean"] * 0.9 + np.float32(0.1)
        x = mixed + slot.step * (slot.observe(state["x"]) + words / 2**64 + phase.real + mean)
        return {"x": x, "words": words, "phase": phase, "mean": mean}


def test_a_run_with_such_a_state_resumes_exactly():
    scenario = rootmesh.vary(problems.scenario(slots=40), {"algorithm.name": Dithered})
    world = World(scenario, 2)
    world.start_all(keeps_state=True)
    world.run_until(lambda: world.slot >= 20)
    world.coordinator.machine.stop()
    world.finish()
    world.start_all(keeps_state=True)
    problems.assert_same(world.finish(), rootmesh.simulate(scenario))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_complex_estimates_are_bad_input():
    class Complex(Dithered):
        def estimate(self, state):
            return state["phase"]

    with pytest.raises(rootmesh.InputError, match="must be real"):
        rootmesh.simulate(rootmesh.vary(problems.scenario(), {"algorithm.name": Complex}))
