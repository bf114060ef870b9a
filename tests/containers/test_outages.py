"""Containers that are killed, paused and cut off in mid-run."""

import pytest
from containers.project import assert_matches_simulator, docker, write_scenario
from hosts.outside import BRAKED_FUNCTION, assert_all_near_root

pytestmark = pytest.mark.containers


def start_braked(project, folder, agents, slots):
    scenario = write_scenario(folder, agents, BRAKED_FUNCTION, slots=slots)
    (folder / "brake").touch()
    project.up("--detach", SCENARIO=scenario, NODES=agents).ends(0)
    project.advances(50)
    return scenario


def test_nodes_that_are_killed_paused_and_cut_off_still_find_the_root(project, tmp_path):
    start_braked(project, tmp_path / "ring", 8, slots=12_000)
    network, nodes = f"{project.name}_default", project.containers("node")
    log = project.follow(*project.containers("coordinator"))
    outages = [
        (["kill"], ["start"]),
        (["pause"], ["unpause"]),
        (["network", "disconnect", network], ["network", "connect", network]),
    ]
    for node, (begin, end) in zip(nodes, outages, strict=False):
        agent = project.follow(node).says(r"Hosting agent (\d)")[1]
        docker(*begin, node)
        log.says(f"agent {agent} is silent")
        project.advances(100)
        docker(*end, node)
        log.says(f"agent {agent} is back")
    (tmp_path / "ring" / "brake").unlink()
    assert project.exit_codes("coordinator") == [0]
    assert project.exit_codes("node") == [0] * 8
    (result,) = project.results()
    assert_all_near_root(result)


def test_a_killed_coordinator_carries_on_exactly(project, tmp_path):
    scenario = start_braked(project, tmp_path / "ring", 3, slots=1500)
    (coordinator,) = project.containers("coordinator")
    docker("kill", coordinator)
    docker("start", coordinator)
    project.follow(coordinator).says("Going on after slot")
    (tmp_path / "ring" / "brake").unlink()
    assert project.exit_codes("coordinator") == [0]
    (result,) = project.results()
    assert_matches_simulator(result, scenario)
