"""The coordinator's shell: a socket and a timer around its state machine."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rootmesh.control.result import Result
from rootmesh.control.snapshot import Watch
from rootmesh.coordinator.actions import Deliver, Exit, Send, Show, WakeAt
from rootmesh.coordinator.checkpoints import FILES, Charter, Checkpoints, difference, run_settings
from rootmesh.coordinator.gathering import Rules
from rootmesh.coordinator.machine import Coordinator
from rootmesh.data.networks.network import Network
from rootmesh.errors import InputError
from rootmesh.schema.scenario import Scenario
from rootmesh.transport.effects import Say, StateFolder, Store, read_stored
from rootmesh.transport.looping import Loop
from rootmesh.transport.messages import RUN_BYTES
from rootmesh.transport.sockets import Socket, readable, send_to, waiting_by_sender

_LONGEST_PAUSE = 0.2


@dataclass(frozen=True)
class Hooks:
    """How the coordinator reaches the program around it. All are called from its event loop."""

    say: Callable[[str], None]
    watch: Watch | None = None
    deliver: Callable[[Result], None] | None = None
    tend: Callable[[Coordinator], None] | None = None
    """Called a few times a second."""
    stopping: threading.Event = field(default_factory=threading.Event)


def new_run(scenario: Scenario, network: Network, ranks: int, origin: str = "") -> Checkpoints:
    settings = run_settings(scenario, network.names)
    ranks = min(ranks, len(network.names))
    return Checkpoints(Charter(secrets.token_bytes(RUN_BYTES), ranks, settings, origin))


def stored_run(scenario: Scenario, network: Network, ranks: int | None, state: Path) -> Checkpoints:
    """The checkpoints in `state`. Raises InputError unless they are of this scenario."""
    checkpoints = Checkpoints.read(read_stored(state, FILES))
    charter = checkpoints.charter
    if found := difference(charter.settings, run_settings(scenario, network.names)):
        key, then, now = found
        raise InputError(
            f"The run in {state.parent} had other settings: {key} was {then} and is now {now}."
        )
    if ranks is not None and min(ranks, len(network.names)) != charter.ranks:
        raise InputError(
            f"The run in {state.parent} had {charter.ranks:,} nodes, and must go on with as many."
        )
    return checkpoints


def serve(
    scenario: Scenario,
    network: Network,
    checkpoints: Checkpoints,
    rules: Rules,
    router: Socket,
    state: Path | None,
    hooks: Hooks,
) -> Result:
    """Coordinate a run to its end. Raises InputError or RunError."""
    coordinator = Coordinator(scenario, network, checkpoints, rules, secrets.randbits(62) + 1)
    shell = _Shell(coordinator, router, StateFolder(state, hooks.say), hooks)
    Loop.run(shell.serve)
    assert shell.result is not None
    return shell.result


class _Shell:
    def __init__(
        self, coordinator: Coordinator, router: Socket, state: StateFolder, hooks: Hooks
    ) -> None:
        self._coordinator, self._router, self._state, self._hooks = (
            coordinator,
            router,
            state,
            hooks,
        )
        self.result: Result | None = None
        self._loop: Loop

    async def serve(self, loop: Loop) -> None:
        self._loop = loop
        coordinator, hooks = self._coordinator, self._hooks
        loop.on_readable(self._router, self._read)
        while not loop.over:
            if hooks.stopping.is_set():
                coordinator.stop()
            if hooks.tend is not None:
                self._read()  # A node's last words come before the news of its death.
                hooks.tend(coordinator)
            self._wake()
            if self.result is None:
                self._show()
            await loop.pause(min(_LONGEST_PAUSE, coordinator.timing.beat / 2))

    def _wake(self) -> None:
        self._read()  # Silence is judged only after all that has come is read.
        self._coordinator.wake(time.monotonic())
        self._carry_out()

    def _read(self) -> None:
        for identity, frame in list(waiting_by_sender(self._router)):
            self._coordinator.receive(identity, frame, time.monotonic())
        self._carry_out()

    def _show(self) -> None:
        if self._hooks.watch is not None:
            self._hooks.watch(self._coordinator.snapshot())

    def _carry_out(self) -> None:
        for action in self._coordinator.take_actions():
            match action:
                case Send(identity, frame):
                    send_to(self._router, identity, frame)
                case Store():
                    self._state.store(action)
                case Show():
                    self._show()
                case WakeAt(due):
                    self._loop.later(due - time.monotonic(), self._wake)
                case Say(text):
                    self._hooks.say(text)
                case Deliver(result):
                    self.result = result
                    if self._hooks.deliver is not None:
                        self._hooks.deliver(result)
                case Exit(error):
                    self._loop.end(error)
        if readable(self._router):  # A send can consume the signal that a frame has come.
            self._loop.soon(self._read)
