"""Restarts and resumes on the virtual network, where a kill can fall between any two actions."""

import functools

import pytest
from daemons import problems
from daemons.world import HUB, World

import rootmesh
from rootmesh.coordinator.checkpoints import Checkpoints
from rootmesh.errors import InputError
from rootmesh.transport.effects import Store

FAULTS = [{"kind": "loss", "probability": 0.2}, {"kind": "delay", "slots": [0, 2]}]
SCENARIO = problems.scenario("exponential", automatic=True, slots=60, faults=FAULTS)


@functools.cache
def simulated():
    return rootmesh.simulate(SCENARIO)


def running(slot):
    world = World(SCENARIO, 3)
    world.start_all(keeps_state=True)
    world.run_until(lambda: world.slot >= slot)
    return world


def kill_all(world):
    for process in (world.coordinator, *world.nodes.values()):
        process.alive = False


@pytest.mark.parametrize("seconds", [0, 0.001, 0.15, 0.65, 0.9])
def test_a_restarted_coordinator_gets_the_same_answer(seconds):
    world = running(20)
    world.run_for(seconds)
    world.coordinator.alive = False
    world.run_for(10)
    world.start_coordinator()
    problems.assert_same(world.finish(), simulated())


@pytest.mark.parametrize("writes", range(5))
def test_a_power_cut_in_the_middle_of_a_barrier_loses_nothing(writes):
    world, seen = running(20), []

    def strikes(process, action):
        if isinstance(action, Store) and action.name[-1].isdigit():
            seen.append(action)
            if len(seen) > writes:
                kill_all(world)
        return not process.alive

    world.strikes = strikes
    world.run_until(lambda: not world.coordinator.alive)
    world.strikes = lambda process, action: False
    world.start_all(keeps_state=True)
    problems.assert_same(world.finish(), simulated())


@pytest.mark.parametrize("nodes_too", [False, True])
def test_a_stopped_run_resumes_exactly(nodes_too):
    world = running(20)
    for node in world.nodes.values() if nodes_too else ():
        node.machine.leave()
    world.coordinator.machine.stop()
    stopped = world.finish()
    assert stopped.cause == "interrupted" and 20 <= stopped.slots < 60
    world.start_all(keeps_state=True)
    problems.assert_same(world.finish(), simulated())
    assert all(set(world.disks[host]) == {"agent"} for host in world.nodes)


def test_nodes_without_state_resume_from_the_mean_and_it_is_counted():
    world = running(20)
    kill_all(world)
    world.start_all()
    result = world.finish()
    assert result.missed and not result.absent and problems.error(result) < 0.5


def test_a_coordinator_cut_off_from_all_goes_on_when_they_return():
    world = running(20)
    world.cuts = {(host, HUB) for host in world.nodes}
    world.run_for(20)
    assert world.coordinator.machine.gathering
    world.cuts = set()
    result = world.finish()
    assert not result.absent and problems.error(result) < 0.5


def test_a_resumed_run_does_not_wait_for_ever_for_one_node():
    world = running(20)
    kill_all(world)
    world.start_coordinator()
    for host in ("host0", "host1"):
        world.start_node(host, keeps_state=True)
    assert world.finish().absent


def test_a_damaged_checkpoint_is_passed_over_or_named():
    world = running(30)
    kill_all(world)
    files = world.disks[HUB]
    files["checkpoint"] = files["checkpoint"][:50]
    with pytest.raises(InputError, match="is damaged"):
        Checkpoints.read({"checkpoint": files["checkpoint"]})
    with pytest.raises(InputError, match="has format 9"):
        Checkpoints.read({"checkpoint": b"\x81\xa6format\x09"})
    world.start_all(keeps_state=True)
    problems.assert_same(world.finish(), simulated())
