"""The node's shell: sockets, a timer and a heartbeat thread around its state machine."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rootmesh.errors import InputError
from rootmesh.node import memory
from rootmesh.node.actions import Action, Dial, Exit, Publish, Redial, Request, Subscribe, Tell
from rootmesh.node.listening import Listener, await_route
from rootmesh.node.machine import Node
from rootmesh.node.options import Options
from rootmesh.schema.scenario import Scenario
from rootmesh.transport import addresses
from rootmesh.transport.addresses import Address
from rootmesh.transport.descriptors import reserve_descriptors
from rootmesh.transport.dialling import Dialler, KeyCheck
from rootmesh.transport.effects import Say, StateFolder, Store, read_stored
from rootmesh.transport.keys import Key
from rootmesh.transport.looping import Loop
from rootmesh.transport.sockets import Socket, Sockets, readable, receive_soon, send, waiting

_TURNS_PER_BEAT = 5
"""How often the event loop gets a turn while a node works."""
_SUBSCRIPTION = b"\x01"


@dataclass(frozen=True)
class Setup:
    options: Options
    key: Key
    state: Path | None = None
    bind: Address | None = None
    advertise: Address | None = None
    """Its port may be 0, which stands for the one that is bound."""
    identity: bytes = field(default_factory=lambda: secrets.token_hex(8).encode())


def serve(
    scenario: Scenario, setup: Setup, say: Callable[[str], None], leaving: threading.Event
) -> None:
    """Be a node until the run ends or `leaving` is set. Raises InputError or RunError."""
    reserve_descriptors(0, "a node")
    _prepare_state(setup.state)
    remembered = memory.Memory(read_stored(setup.state, memory.FILES))
    with Sockets(setup.key) as sockets, np.errstate(all="ignore"):
        publisher = sockets.publisher()
        listener = Listener(publisher, setup.bind, setup.advertise, say)
        route = await_route(setup.options, say, leaving) if listener.follows_route else ""
        if route is not None:
            node = Node(scenario, setup.options, listener.address_on(route), remembered)
            Loop.run(_Shell(node, setup, sockets, publisher, listener, say, leaving).serve)


def _prepare_state(folder: Path | None) -> None:
    if folder is None:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the state folder {folder}: {error.strerror}.") from error
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write in the state folder {folder}.")


class _Shell:
    def __init__(
        self,
        node: Node,
        setup: Setup,
        sockets: Sockets,
        publisher: Socket,
        listener: Listener,
        say: Callable[[str], None],
        leaving: threading.Event,
    ) -> None:
        self._node, self._say, self._leaving = node, say, leaving
        self._coordinator = setup.options.coordinator
        self._state = StateFolder(setup.state, say)
        self._dealer, self._subscriber = sockets.dealer(setup.identity), sockets.subscriber()
        self._publisher, self._listener = publisher, listener
        self._key_check = KeyCheck(sockets.handshakes(self._dealer))
        self._control, self._neighbours = Dialler(self._dealer), Dialler(self._subscriber)
        self._topics: tuple[bytes, ...] = ()
        self._lock = threading.Lock()
        """Guards the dealer and the publisher, which the heartbeat thread sends on."""
        self._busy_since: float | None = None
        self._told = False
        self._loop: Loop

    async def serve(self, loop: Loop) -> None:
        self._loop = loop
        self._control.keep([self._coordinator])
        loop.on_readable(self._dealer, self._serve_all)
        loop.on_readable(self._publisher, self._serve_all)
        loop.on_readable(self._subscriber, self._serve_neighbours)
        done = threading.Event()
        beating = threading.Thread(target=self._beat_while_busy, args=(done,), daemon=True)
        beating.start()
        try:
            while not loop.over:
                self._tick()
                await loop.pause(self._node.timing.beat / 2)
        finally:
            done.set()
            beating.join()

    def _tick(self) -> None:
        node = self._node
        if self._leaving.is_set():
            node.leave()
        with self._lock:
            self._control.tend()
        self._neighbours.tend()
        server = self._control.connected.get(self._coordinator)
        if server is not None and self._key_check.rejected_by(server):
            raise InputError(
                f"The coordinator at {self._coordinator} has another network key. Copy its key "
                "file to this machine."
            )
        if server and self._listener.follows_route and (route := addresses.host_facing(server)):
            with self._lock:
                node.listen_at(self._listener.address_on(route))
        # Silence is judged only after all that has come is read.
        self._read_control()
        self._read_neighbours()
        node.wake(time.monotonic())
        self._serve_all()

    def _read_control(self) -> None:
        with self._lock:
            frames, events = list(waiting(self._dealer)), list(waiting(self._publisher))
        for frame in frames:
            self._node.from_coordinator(frame, time.monotonic())
        for event in events:
            if event.startswith(_SUBSCRIPTION):
                self._node.subscribed(event[1:])

    def _read_neighbours(self) -> None:
        self._node.from_peers(list(waiting(self._subscriber)), time.monotonic())

    def _serve_all(self) -> None:
        self._told = True
        self._read_control()
        self._serve_neighbours()

    def _serve_neighbours(self) -> None:
        """Work for a turn. Packets are awaited right here, as the event loop costs too much."""
        node, subscriber = self._node, self._subscriber
        now = time.monotonic()
        until = now + node.timing.beat / _TURNS_PER_BEAT
        self._read_neighbours()
        used = self._carry_out(node.take_actions())
        while now < until:
            if lacking := node.packets_lacking():
                if not (frames := receive_soon(subscriber, lacking, until)):
                    break
                now = time.monotonic()
                node.from_peers(frames, now)
            if node.ready:
                self._busy_since = now
                node.work()
                self._busy_since, now = None, time.monotonic()
            elif not lacking:
                break
            if actions := node.take_actions():
                used = self._carry_out(actions)
        unread = readable(subscriber) or ((used or self._told) and self._wake_up_swallowed())
        if node.ready or unread:
            self._loop.soon(self._serve_all)

    def _wake_up_swallowed(self) -> bool:
        """Using a socket can consume the signal that a frame has come."""
        with self._lock:
            told, self._told = self._told, False
            return readable(self._publisher) or (told and readable(self._dealer))

    def _carry_out(self, actions: Iterable[Action]) -> bool:
        used = False
        for action in actions:
            used = True
            if isinstance(action, Publish):
                with self._lock:
                    send(self._publisher, action.frame)
            else:
                self._told = True
                self._carry_out_rare(action)
        return used

    def _carry_out_rare(self, action: Action) -> None:
        match action:
            case Tell(frame):
                with self._lock:
                    send(self._dealer, frame)
            case Request(topic):
                self._subscriber.subscribe(topic)
                self._subscriber.unsubscribe(topic)
            case Subscribe(topics):
                for topic in self._topics:
                    self._subscriber.unsubscribe(topic)
                for topic in topics:
                    self._subscriber.subscribe(topic)
                self._topics = topics
            case Dial(peers):
                self._dial(peers)
            case Redial(None):
                with self._lock:
                    self._control.redial(self._coordinator)
            case Redial(peer) if peer is not None:
                self._neighbours.redial(peer)
            case Store():
                self._state.store(action)
            case Say(text):
                self._say(text)
            case Exit(error):
                self._loop.end(error)

    def _dial(self, peers: list[Address]) -> None:
        try:
            # About as many dial in as are dialled.
            reserve_descriptors(2 * len(peers), f"a node with {len(peers):,} neighbours")
        except InputError as error:
            self._node.fail(error)
        else:
            self._neighbours.keep(peers)

    def _beat_while_busy(self, done: threading.Event) -> None:
        beat = self._node.timing.beat
        while not done.wait(beat / 2):
            since = self._busy_since
            if since is not None and (busy := time.monotonic() - since) > beat / 2:
                self._carry_out(self._node.heartbeats(busy))
