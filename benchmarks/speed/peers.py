"""The common work done by other tools. Each function gives the seconds and the estimates.

Under mpirun this file is the program of one agent.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from work import DIMENSION, STEP, matrices, targets


def available(package):
    launchable = package in SIMULATORS or shutil.which("mpirun")
    return bool(launchable and importlib.util.find_spec(package))


def tvopt(agents, slots):
    from tvopt import costs, distributed_solvers, networks

    theta = targets(agents)
    weights = matrices(agents, "ring")[0].toarray()
    network = networks.Network(networks.circle_graph(agents), weights)
    local = [costs.Quadratic(np.eye(DIMENSION), -row[:, None]) for row in theta]
    problem = {"f": costs.SeparableCost(local), "network": network}
    began = time.perf_counter()
    x = distributed_solvers.dpgm(problem, STEP, num_iter=slots)
    return time.perf_counter() - began, x.reshape(DIMENSION, agents).T


def decent_bench(agents, slots):
    import networkx
    from decent_array import interoperability as arrays
    from decent_bench.agents import Agent
    from decent_bench.algorithms.p2p import DGD
    from decent_bench.costs import QuadraticCost
    from decent_bench.networks import P2PNetwork

    arrays.set_backend("numpy")
    curvature = arrays.from_numpy(np.eye(DIMENSION))
    costs = [QuadraticCost(curvature, arrays.from_numpy(-row)) for row in targets(agents)]
    members = [Agent(cost, state_snapshot_period=slots) for cost in costs]
    network = P2PNetwork(networkx.cycle_graph(agents), members)
    descent = DGD(step_size=STEP)
    descent.initialize(network)  # It works out the weights, which is start-up.
    began = time.perf_counter()
    descent.run(network, slots)
    seconds = time.perf_counter() - began
    return seconds, np.array([arrays.to_numpy(member.x) for member in members])


SIMULATORS = {"tvopt": tvopt, "decent_bench": decent_bench}


def under_mpi(tool, agents, slots):
    # Without these options, waiting ranks spin and starve the others of the few cores.
    options = "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
    options += " --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"
    # DISROPT keeps MPI's own choice, shared memory, which is faster for it.
    options += " --mca pml ob1 --mca btl self,tcp" * (tool == "mpi4py")
    options += " --allow-run-as-root" * (os.geteuid() == 0)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out.npz"
        program = [sys.executable, "-W", "ignore", __file__, tool, str(slots), out]
        subprocess.run(["mpirun", *options.split(), "-n", str(agents), *program], check=True)
        with np.load(out) as saved:
            return float(saved["seconds"]), saved["estimates"]


def _bare_mpi(world, theta, sides):
    def descend(slots):
        x, left, right = np.zeros((3, DIMENSION))
        for _ in range(slots):
            world.Sendrecv(x, sides[0], recvbuf=right, source=sides[1])
            world.Sendrecv(x, sides[1], recvbuf=left, source=sides[0])
            x = (x + left + right) / 3 + STEP * (theta - x)
        return x

    return descend


def _disropt(world, theta, sides):
    from disropt.agents import Agent
    from disropt.algorithms import Consensus

    class Descent(Consensus):
        def _update_local_solution(self, x):
            self.x = x + STEP * (theta - self.x)

    weights = dict.fromkeys([*sides, world.rank], 1 / 3)
    agent = Agent(in_neighbors=sides, out_neighbors=sides, in_weights=weights, auto_local=False)

    def descend(slots):
        algorithm = Descent(agent, np.zeros(DIMENSION))
        algorithm.run(iterations=slots)
        return algorithm.x

    return descend


def _be_an_agent(tool, slots, out):
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    sides = [(world.rank - 1) % world.size, (world.rank + 1) % world.size]
    make = {"mpi4py": _bare_mpi, "disropt": _disropt}[tool]
    descend = make(world, targets(world.size)[world.rank], sides)
    descend(5)
    world.Barrier()
    began = time.perf_counter()
    x = descend(int(slots))
    world.Barrier()
    seconds, estimates = time.perf_counter() - began, world.gather(x)
    if world.rank == 0:
        np.savez(out, seconds=seconds, estimates=estimates)


if __name__ == "__main__":
    _be_an_agent(*sys.argv[1:])
