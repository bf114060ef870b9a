"""The counts of lost messages outlast the nodes that made them."""

import numpy as np
from daemons import problems
from daemons.world import World

import rootmesh


def test_a_killed_nodes_links_keep_their_losses():
    loss = {"kind": "loss", "probability": 0.5, "last": 20}
    scenario = problems.scenario("ring", slots=60, faults=[loss])
    world = World(scenario, 3)
    world.start_all()
    world.run_until(lambda: world.slot >= 30)
    world.nodes["host1"].alive = False
    result, whole = world.finish(), rootmesh.simulate(scenario)
    assert result.absent and result.faults["lost"] == whole.faults["lost"]
    assert whole.links.loss.all()
    assert np.all(result.links.loss >= whole.links.loss)
