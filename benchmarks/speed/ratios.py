"""Slot rates beside the peers'. Sides take turns, and each keeps its best of five."""

import functools

import numpy as np
import peers
import work
from figures import report, written
from floor import sockets_alone

import rootmesh

_TURNS = 5
_LOSS = [{"kind": "loss", "probability": 0.2}]


def rootmesh_side(how, agents, slots, processes=None, **settings):
    def side():
        scenario = work.scenario(agents, slots, **settings)
        options = {"processes": processes} if how is rootmesh.run else {}
        result = how(scenario, **options)
        assert result.missed == 0
        return result.seconds, result.estimates

    return side


def rates(agents, *sides, network="ring"):
    """Slots per second of each (function, slots), whose answer must be the bare loop's."""
    best = [np.inf] * len(sides)
    for turn in range(_TURNS):
        for index, (side, slots) in enumerate(sides):
            seconds, estimates = side()
            best[index] = min(best[index], seconds)
            if turn == 0 and network:
                expected = work.bare_loop(agents, slots, network)[1]
                np.testing.assert_allclose(estimates, expected, rtol=0, atol=1e-9)
    return [slots / seconds for (_, slots), seconds in zip(sides, best, strict=True)]


def versus(ours, theirs):
    return f"{written(ours)} against {written(theirs)} slots/s"


def simulator():
    for agents, slots in [(1000, 5000), (100_000, 300)]:
        for network in ("halves", "ring"):
            ours, bare = rates(
                agents,
                (rootmesh_side(rootmesh.simulate, agents, slots, network=network), slots),
                (lambda case=(agents, slots, network): work.bare_loop(*case), slots),
                network=network,
            )
            what = f"Simulator's time / bare loop's, {network} of {agents:,}"
            report(what, bare / ours, "≤", 1.5, versus(ours, bare))
        clean, lossy = rates(
            agents,
            (rootmesh_side(rootmesh.simulate, agents, slots), slots),
            (rootmesh_side(rootmesh.simulate, agents, slots // 3, faults=_LOSS), slots // 3),
            network=None,
        )
        what = f"Time at 20% loss / clean time, ring of {agents:,}"
        report(what, clean / lossy, "≤", 8, versus(lossy, clean))
    for name, slots, goal in [("tvopt", 100, ("≥", 100)), ("decent_bench", 10, (None, None))]:
        if peers.available(name):
            ours, theirs = rates(
                1000,
                (rootmesh_side(rootmesh.simulate, 1000, 5000), 5000),
                (functools.partial(peers.SIMULATORS[name], 1000, slots), slots),
            )
            report(f"Simulator / {name}, 1,000 agents", ours / theirs, *goal, versus(ours, theirs))


def daemons():
    for agents, slots, their_slots in [(8, 3000, 1500), (32, 1500, 500)]:
        report(f"Sockets alone, {agents} processes: slots/s", sockets_alone(agents, slots))
        if peers.available("disropt"):
            ours, theirs = rates(
                agents,
                (rootmesh_side(rootmesh.run, agents, slots, agents, vectorized=False), slots),
                (lambda case=(agents, their_slots): peers.under_mpi("disropt", *case), their_slots),
            )
            what = f"A process per agent / DISROPT, {agents} agents"
            report(what, ours / theirs, "≥", 2, versus(ours, theirs))
    if peers.available("mpi4py"):
        ours, theirs = rates(
            32,
            (rootmesh_side(rootmesh.run, 32, 10_000), 10_000),
            (lambda: peers.under_mpi("mpi4py", 32, 1500), 1500),
        )
        report("run / bare mpi4py loop, 32 agents", ours / theirs, "≥", 3, versus(ours, theirs))
    ways = (rootmesh.run, rootmesh.simulate)
    ours, alone = rates(100_000, *((rootmesh_side(how, 100_000, 1000), 1000) for how in ways))
    report("run / simulator, 100,000 agents", ours / alone, "≥", 1.3, versus(ours, alone))
