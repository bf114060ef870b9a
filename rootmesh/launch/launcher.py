"""A run on this machine: a coordinator in this process, and nodes in its children."""

import asyncio
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cloudpickle
import loky
from msgspec import structs

from rootmesh.control.conductor import share_out
from rootmesh.control.preparation import network_of
from rootmesh.control.result import Result
from rootmesh.control.snapshot import Watch
from rootmesh.coordinator.checkpoints import FILES, Checkpoints
from rootmesh.coordinator.daemon import Hooks, new_run, serve, stored_run
from rootmesh.coordinator.gathering import Rules
from rootmesh.coordinator.machine import Coordinator
from rootmesh.data.networks.network import Network
from rootmesh.errors import InputError
from rootmesh.launch import children, folders
from rootmesh.launch.interrupts import stopping_on_signals
from rootmesh.launch.split_input import sharing_input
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
    launch = _Launch(scenario, network, checkpoints, state, watch, deliver)
    with stopping_on_signals(launch.stopping.set):
        try:
            return _outside_running_loop(launch.run, launch.abandoned.set)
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


class _Launch:
    def __init__(
        self,
        scenario: Scenario,
        network: Network,
        checkpoints: Checkpoints,
        state: Path | None,
        watch: Watch | None,
        deliver: Callable[[Result], None],
    ) -> None:
        self._scenario, self._network, self._checkpoints = scenario, network, checkpoints
        self._state, self._watch, self._deliver = state, watch, deliver
        self.stopping, self.abandoned = threading.Event(), threading.Event()
        self._spans = share_out(len(network.names), checkpoints.charter.ranks)
        self._setups: dict[int, Setup] = {}
        self._restarts_left: list[int] = []

    def run(self) -> Result:
        scenario, ranks, key = self._scenario, self._checkpoints.charter.ranks, Key()
        piped = isinstance(scenario.problem, DataSettings) and scenario.problem.piped
        reserve_descriptors((1 + 2 * piped) * ranks, f"{ranks:,} node processes")
        pickled = _pickled(scenario, piped)
        with Sockets(key) as sockets:
            router = sockets.router()
            address = listen(router, _LOOPBACK)
            self._setups = {rank: self._setup(rank, address, key) for rank in range(ranks)}
            # A new node could not read again what has gone through the pipe.
            self._restarts_left = [0 if piped else _RESTARTS] * ranks
            with children.started(pickled, self._setups, piped) as (nodes, pipes):
                tend = partial(self._tend, nodes)
                hooks = Hooks(say, self._watch, self._deliver, tend, self.stopping)
                parts = (self._network, self._checkpoints, Rules(own_nodes=True), router)
                with sharing_input(pipes):
                    return serve(scenario, *parts, self._state, hooks)

    def _setup(self, rank: int, coordinator: Address, key: Key) -> Setup:
        state, agent = self._state, self._network.names[self._spans[rank].start]
        options = Options(coordinator, agent, keeps_state=state is not None, launched=True)
        return Setup(options, key, state and state.absolute() / f"node-{rank}", _LOOPBACK)

    def _tend(self, nodes: children.Children, coordinator: Coordinator) -> None:
        if self.abandoned.is_set():
            raise KeyboardInterrupt
        for death in nodes.deaths():
            rank, setup = death.rank, self._setups[death.rank]
            how = f"has ended with {children.how(death.code)}"
            unasked = not (death.reason or coordinator.over or self.stopping.is_set())
            if not (unasked and self._restarts_left[rank]):
                coordinator.give_up(setup.identity, rank, how, children.cause_of(death))
            else:
                self._restarts_left[rank] -= 1
                coordinator.await_restart(setup.identity, how)
                self._setups[rank] = self._setup(rank, setup.options.coordinator, setup.key)
                nodes.start({rank: self._setups[rank]})


def _pickled(scenario: Scenario, piped: bool) -> bytes:
    """The scenario for the nodes. They get their links from the coordinator, so need no graph."""
    problem = scenario.problem
    if piped:  # As a named stream it is dealt among all agents, just as the simulator deals it.
        problem = structs.replace(problem, data="/dev/stdin", follow=True)
    network = structs.replace(scenario.network, file=None)
    try:
        return bytes(cloudpickle.dumps(structs.replace(scenario, problem=problem, network=network)))
    except Exception as error:
        raise InputError(
            f"The scenario cannot be copied to the node processes: {error}. Let the function open "
            "such things itself, or use simulate."
        ) from error
