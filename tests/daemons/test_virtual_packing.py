"""Problems whose slopes are tied or missing, where rounding could steer the automatic step."""

import numpy as np
import pytest
from cases import rotated
from daemons import problems
from daemons.world import World

import rootmesh

AXES = rotated(np.ones(3))[1]
FUNCTIONS = {
    "a line of roots": ("root", lambda y: ((1 - y) * [0, 1, 1]) @ AXES),
    "a plane of roots": ("root", lambda y: ((1 - y) * [0, 0, 1]) @ AXES),
    "saturated on two axes": ("root", lambda y: np.tanh([300, -200, 1] - y) @ AXES),
    "a line of minima": ("minimize", lambda y: (1 - y[1:]) @ (1 - y[1:])),
    "a plateau of medians": ("minimize", lambda y: np.abs(y).sum()),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_answer_does_not_depend_on_the_packing(name):
    kind, function = FUNCTIONS[name]

    def observe(agent, x, rng):
        value = function(AXES @ x - agent)
        return value + rng.normal(0, 0.03, np.shape(value))

    problem = {"kind": kind, "function": observe, "dimension": 3}
    scenario = rootmesh.scenario(problem=problem, network={"kind": "ring", "agents": 6}, slots=200)
    world = World(scenario, 3)
    world.start_all()
    problems.assert_same(world.finish(), rootmesh.simulate(scenario))
