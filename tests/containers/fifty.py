"""Too heavy for CI, so pytest collects this file only when it is named on the command line."""

import time

import pytest
from containers.project import VERDICT, assert_matches_simulator

from rootmesh import examples


@pytest.mark.containers
def test_fifty_containers_match_the_simulator(project):
    began = time.monotonic()
    up = project.up(*VERDICT, NODES=50)
    up.says("All 50 nodes are here")
    up.process.wait(900)
    up.ends(0)
    (result,) = project.results()
    print(f"{time.monotonic() - began:.0f} s in all, {result['seconds']:.0f} s of it in slots")
    assert_matches_simulator(result, examples.locate("sensors"), {"network.agents": 50})
