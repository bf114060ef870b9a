"""A run on this machine: a coordinator in this process, and nodes in its children."""

import asyncio
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
from msgspec import structs

from rootmesh import children, folders
from rootmesh.coordinator.checkpoints import FILES, Checkpoints
from rootmesh.coordinator.daemon import Hooks, new_run, serve, stored_run
from rootmesh.coordinator.gathering import Rules
from rootmesh.coordinator.machine import Coordinator
from rootmesh.core.conductor import share_out
from rootmesh.core.data.sources import data_settings, is_followed, is_piped
from rootmesh.core.errors import InputError
from rootmesh.core.network import Network
from rootmesh.core.preparation import network_of
from rootmesh.core.result import Result
from rootmesh.core.scenario import Scenario
from rootmesh.core.snapshot import Watch
from rootmesh.interrupts import stopping_on_signals
from rootmesh.node.daemon import Setup
from rootmesh.node.options import Options
from rootmesh.tee import sharing_input
from rootmesh.text import say
from rootmesh.transport.addresses import Address
from rootmesh.transport.descriptors import reserve_descriptors
from rootmesh.transport.keys import Key
from rootmesh.transport.sockets import Sockets, listen

_LOOPBACK = Address("127.0.0.1", 0)
_DESCRIPTORS_PER_CHILD = 3


def run_locally(
    scenario: Scenario,
    processes: int | None,
    folder: Path | None,
    resume: bool,
    watch: Watch | None,
) -> Result:
    """Checkpoints go in `folder`. Without one, a stopped run cannot be resumed."""
    if processes is not None and processes < 1:
        raise InputError(f"A run needs at least one process, not {processes}.")
    network = network_of(scenario)
    state = None if folder is None else folder / folders.STATE
    if not resume:
        checkpoints = new_run(scenario, network, processes or max(2, len(children.cores())))
    elif state is None:
        raise InputError("To resume a run, name its folder with `out`.")
    else:
        checkpoints = stored_run(scenario, network, processes, state)
    launch = _Launch(scenario, network, checkpoints, state, watch)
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
    ) -> None:
        self._scenario, self._network, self._checkpoints = scenario, network, checkpoints
        self._state, self._watch = state, watch
        self.stopping, self.abandoned = threading.Event(), threading.Event()
        self._living: list[children.Child] = []

    def run(self) -> Result:
        scenario, seats, key = self._scenario, self._checkpoints.charter.seats, Key()
        piped = is_followed(scenario) and is_piped(data_settings(scenario))
        reserve_descriptors((_DESCRIPTORS_PER_CHILD + piped) * seats, f"{seats:,} node processes")
        pickled = _pickled(scenario, piped)
        with Sockets(key) as sockets:
            router = sockets.router()
            address = listen(router, _LOOPBACK)
            with children.started(pickled, self._setups(address, key), piped) as started:
                self._living = list(started)
                pipes = [child.stdin for child in started if child.stdin]
                hooks = Hooks(say, self._watch, None, self._tend, self.stopping)
                parts = (self._network, self._checkpoints, Rules(own_nodes=True), router)
                with sharing_input(pipes):
                    return serve(scenario, *parts, self._state, hooks)

    def _setups(self, coordinator: Address, key: Key) -> list[Setup]:
        names, state = self._network.names, self._state
        return [
            Setup(
                Options(coordinator, names[span.start], keeps_state=state is not None),
                key,
                state and state.absolute() / f"node-{seat}",
                _LOOPBACK,
            )
            for seat, span in enumerate(share_out(len(names), self._checkpoints.charter.seats))
        ]

    def _tend(self, coordinator: Coordinator) -> None:
        if self.abandoned.is_set():
            raise KeyboardInterrupt
        for child in [child for child in self._living if child.process.poll() is not None]:
            self._living.remove(child)
            error = child.cause_of_death()
            coordinator.gone(child.identity, "has died")
            # Nobody will take its place.
            if coordinator.gathering and not (self._living and coordinator.under_way):
                coordinator.fail(error)


def _pickled(scenario: Scenario, piped: bool) -> bytes:
    """The scenario for the nodes. They get their links from the coordinator, so need no graph."""
    problem = scenario.problem
    if piped:  # As a named stream it is dealt among all agents, just as the simulator deals it.
        problem = structs.replace(problem, data="/dev/stdin")
    network = structs.replace(scenario.network, file=None)
    try:
        return bytes(cloudpickle.dumps(structs.replace(scenario, problem=problem, network=network)))
    except Exception as error:
        raise InputError(
            f"The scenario cannot be copied to the node processes: {error}. Let the function open "
            "such things itself, or use simulate."
        ) from error
