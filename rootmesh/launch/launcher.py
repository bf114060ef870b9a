"""A run on this machine: a coordinator in this process, and nodes in its children."""

import asyncio
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import cloudpickle
import loky
from msgspec import structs

from rootmesh.control.conductor import Watch, share_out
from rootmesh.control.preparation import network_of
from rootmesh.control.result import Result
from rootmesh.coordinator.checkpoints import FILES, Checkpoints
from rootmesh.coordinator.daemon import Hooks, new_run, serve, stored_run
from rootmesh.coordinator.gathering import Rules
from rootmesh.coordinator.machine import Coordinator
from rootmesh.data.networks.network import Network
from rootmesh.errors import InputError
from rootmesh.launch import children, folders
from rootmesh.launch.interrupts import stopping_on_signals
from rootmesh.node.daemon import Setup
from rootmesh.node.options import Options
from rootmesh.schema.scenario import DataSettings, Scenario
from rootmesh.text import say
from rootmesh.transport.addresses import Address
from rootmesh.transport.descriptors import reserve_descriptors
from rootmesh.transport.keys import Key
from rootmesh.transport.sockets import Sockets, listen

_LOOPBACK = Address("127.0.0.1", 0)
_RESTARTS = 3
"""How often the node of one rank is started again after it has died."""


def run_locally(
    scenario: Scenario,
    processes: int | None,
    folder: Path | None,
    resume: bool,
    watch: Watch | None,
    deliver: Callable[[Result], None],
) -> Result:
    """Checkpoints go in `folder`. Without one, a stopped run cannot be resumed.

    The nodes keep theirs until `deliver` has taken the result without raising.
    """
    if processes is not None and processes < 1:
        raise InputError(f"A run needs at least one process, not {processes}.")
    network = network_of(scenario)
    state = None if folder is None else folder / folders.STATE
    if not resume:
        # Unlike the standard library, loky counts only the cores that a container's quota allows.
        checkpoints = new_run(scenario, network, processes or max(2, loky.cpu_count()))
    elif state is None:
        raise InputError("To resume a run, name its folder with `out`.")
    else:
        checkpoints = stored_run(scenario, network, processes, state)
    hooks, abandoned = Hooks(say, watch, deliver), threading.Event()
    run = partial(_run, scenario, network, checkpoints, state, hooks, abandoned)
    with stopping_on_signals(hooks.stopping.set):
        try:
            return _outside_running_loop(run, abandoned.set)
        finally:
            # Without the coordinator's checkpoint, the nodes' folders would only be in the way.
            if state is not None and not any((state / name).exists() for name in FILES):
                shutil.rmtree(state, ignore_errors=True)


def _outside_running_loop(run: Callable[[], Result], abandon: Callable[[], None]) -> Result:
    """A notebook's thread has an event loop already, so there the run gets a thread of its own."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(run).result()
            finally:
                abandon()
    return run()


def _run(
    scenario: Scenario,
    network: Network,
    checkpoints: Checkpoints,
    state: Path | None,
    hooks: Hooks,
    abandoned: threading.Event,
) -> Result:
    """Start the nodes and coordinate them. A node that dies is started again."""
    ranks, key = checkpoints.manifest.ranks, Key()
    piped = isinstance(scenario.problem, DataSettings) and scenario.problem.piped
    reserve_descriptors((1 + 2 * piped) * ranks, f"{ranks:,} node processes")
    pickled, spans = _pickled(scenario, piped), share_out(len(network.names), ranks)
    # A new node could not read again what has gone through the pipe.
    restarts_left = [0 if piped else _RESTARTS] * ranks

    def new_setup(rank: int) -> Setup:
        agent = network.names[spans[rank].start]
        options = Options(address, agent, keeps_state=state is not None, launched=True)
        return Setup(options, key, state and state.absolute() / f"node-{rank}", _LOOPBACK)

    def supervise(coordinator: Coordinator) -> None:
        if abandoned.is_set():
            raise KeyboardInterrupt
        for death in nodes.deaths():
            rank, how = death.rank, f"has ended with {children.how(death.code)}"
            unexpected = not (death.reason or coordinator.over or hooks.stopping.is_set())
            if unexpected and restarts_left[rank]:
                restarts_left[rank] -= 1
                coordinator.await_restart(setups[rank].identity, how)
                setups[rank] = new_setup(rank)
                nodes.start({rank: setups[rank]})
            else:
                coordinator.give_up(setups[rank].identity, rank, how, children.cause_of(death))

    with Sockets(key) as sockets:
        router = sockets.router()
        address = listen(router, _LOOPBACK)
        setups = {rank: new_setup(rank) for rank in range(ranks)}
        with children.started(pickled, setups, piped) as nodes:
            rules, supervised = Rules(own_nodes=True), replace(hooks, tend=supervise)
            return serve(scenario, network, checkpoints, rules, router, state, supervised)


def _pickled(scenario: Scenario, piped: bool) -> bytes:
    """The scenario for the nodes. They get their links from the coordinator, so need no graph."""
    problem = scenario.problem
    if piped:  # As a named stream it is split among all agents, just as the simulator splits it.
        problem = structs.replace(problem, data="/dev/stdin", follow=True)
    network = structs.replace(scenario.network, file=None)
    try:
        return bytes(cloudpickle.dumps(structs.replace(scenario, problem=problem, network=network)))
    except Exception as error:
        raise InputError(
            f"The scenario cannot be copied to the node processes: {error}. Let the function open "
            "such things itself, or use simulate."
        ) from error
