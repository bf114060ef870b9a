"""A block's trade in packets with its neighbours: what to resend, and whom to wait for.

A neighbour is waited for as long as its pulse shows that the packet is still to come. It is given
up when it falls silent, or when the packet was sent and asking for it again brings nothing.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Literal

from rootmesh.agents.block import Block
from rootmesh.agents.orders import LONGEST_WINDOW, Packet
from rootmesh.node.actions import Action, Dial, Publish, Redial, Request
from rootmesh.transport import peer_wire
from rootmesh.transport.addresses import Address
from rootmesh.transport.peer_wire import Pulse
from rootmesh.transport.timing import Silence, Timing

_LATEST = 2 * LONGEST_WINDOW
"""Slots after which a packet that never came is no longer taken."""
_FIRST_CONTACT = 2
"""Deadlines that a new connection gets, for the name lookup and the handshake."""
_HANDSHAKE_SECONDS = 0.1
"""More for each neighbour, as the handshakes all fall at once."""


@dataclass(slots=True)
class Tally:
    missed: int = 0
    dropped: int = 0


@dataclass(slots=True)
class _Peer:
    address: Address
    silence: Silence
    asked_since: float | None = None


class Exchange:
    def __init__(
        self,
        run: bytes,
        rank: int,
        block: Block,
        timing: Timing,
        tally: Tally,
        actions: list[Action],
    ) -> None:
        self._run, self._rank, self._block = run, rank, block
        self._timing, self._tally, self._actions = timing, tally, actions
        self._topic = peer_wire.topic(run, rank)
        self._peers: dict[int, _Peer] = {}
        self._epoch = self._slot = self._published = self._window_first = 0
        self._sent: dict[int, list[tuple[int, bytes]]] = {}
        """This window's frames by receiver. The conductor bounds a window's bytes."""
        self._early: dict[int, dict[int, Packet]] = {}
        self._late: list[Packet] = []
        self._owed: dict[int, set[int]] = {}
        """By slot, the ranks that it was finished without."""
        self._expected: Set[int] = set()
        self._given_up: dict[int, Literal["silent", "losing"]] = {}
        self._done_without: set[int] = set()
        self.awaited: set[int] = set()
        self.run_finished = False
        """A neighbour has passed on the coordinator's goodbye."""

    def meet(self, directory: Mapping[int, Address]) -> None:
        known = self._peers
        self._peers = {
            rank: known[rank]
            if rank in known and known[rank].address == address
            else _Peer(address, Silence(self._timing))
            for rank, address in directory.items()
        }
        self._given_up = {
            rank: why
            for rank, why in self._given_up.items()
            if self._peers.get(rank) is known[rank]
        }
        self.awaited &= self._peers.keys()
        self._actions.append(Dial(list(directory.values())))

    def follow_block(self) -> None:
        """Call after a `Rewire`. A new epoch voids all that was in flight."""
        position = self._block.position
        if position.epoch != self._epoch:
            self._epoch, self._slot, self._published = position.epoch, position.slot, position.slot
            self._sent, self._early, self._late, self._owed = {}, {}, [], {}
            self.awaited = set()
            for peer in self._peers.values():
                peer.asked_since = None

    def open_window(self, first: int) -> None:
        # Every present rank has finished the window before, so none needs its packets.
        if first != self._window_first:
            self._window_first, self._sent = first, {}

    def publish(self) -> None:
        """Send the next slot's packets, unless they are sent, and start to wait."""
        slot = self._slot + 1
        if self._published == slot:
            return
        for receiver, packet in self._block.publish().items():
            frame = peer_wire.encode_packet(self._run, receiver, packet)
            self._sent.setdefault(receiver, []).append((slot, frame))
            self._actions.append(Publish(frame))
        self._published = slot
        self._expected = self._block.awaited()
        self.awaited = self._peers.keys() & self._expected
        self.awaited.difference_update(self._given_up, self._early.get(slot, ()))

    def advance(self) -> None:
        """Finish the slot with what has come."""
        slot = self._slot + 1
        arrived = self._early.pop(slot, {})
        if missing := self._expected - arrived.keys():
            self._owed[slot] = set(missing)
            self._tally.missed += len(missing - self._done_without)
            self._done_without |= missing
        self._owed.pop(slot - _LATEST, None)
        packets, self._late = [*self._late, *arrived.values()], []
        self._block.advance(packets)
        self._slot = slot

    def receive(self, frame: bytes) -> None:
        try:
            message = peer_wire.decode(frame)
        except ValueError:
            self._tally.dropped += 1
            return
        if isinstance(message, Pulse):
            if frame.startswith(self._run):
                self._feel(message)
        elif not (frame.startswith(self._topic) and self._block.fits(message)):
            self._drop(frame)
        else:
            if peer := self._peers.get(message.rank):
                peer.silence.hear()
            if not self._keep(message):
                self._drop(frame)
            elif peer:
                peer.asked_since = None
                self._given_up.pop(message.rank, None)

    def _drop(self, frame: bytes) -> None:
        self._tally.dropped += not peer_wire.is_resent(frame)

    def _keep(self, packet: Packet) -> bool:
        rank, slot = packet.rank, packet.slot
        if slot <= self._slot:
            if rank not in self._owed.get(slot, ()):
                return False
            self._owed[slot].remove(rank)
            self._late.append(packet)
            return True
        if slot > self._slot + LONGEST_WINDOW or rank in self._early.get(slot, ()):
            return False
        self._early.setdefault(slot, {})[rank] = packet
        self._done_without.discard(rank)
        if slot == self._published:
            self.awaited.discard(rank)
        return True

    def _feel(self, pulse: Pulse) -> None:
        self.run_finished |= pulse.finished
        if (peer := self._peers.get(pulse.rank)) is None:
            return
        peer.silence.hear()
        if self._given_up.get(pulse.rank) == "silent":
            del self._given_up[pulse.rank]
        past = (pulse.epoch, pulse.slot) >= (self._epoch, self._published)
        if past and pulse.rank in self.awaited:
            if peer.asked_since is None or pulse.busy:
                peer.asked_since = self._timing.listened
            topic = peer_wire.request(self._run, self._rank, pulse.rank, self._published)
            self._actions.append(Request(topic))

    def resend(self, subscription: bytes) -> None:
        if wanted := peer_wire.wanted_by(subscription, self._run, self._rank):
            receiver, first = wanted
            frames = (frame for slot, frame in self._sent.get(receiver, ()) if slot >= first)
            self._actions.extend(Publish(peer_wire.as_resent(frame)) for frame in frames)

    def pulse(self, busy: bool = False, finished: bool = False) -> Publish:
        pulse = Pulse(self._rank, self._epoch, self._published, busy, finished)
        return Publish(peer_wire.encode_pulse(self._run, pulse))

    def redial_silent(self) -> None:
        for peer in self._peers.values():
            if peer.silence.take_redial():
                self._actions.append(Redial(peer.address))

    def give_up_overdue(self) -> None:
        now, deadline = self._timing.listened, self._timing.deadline
        first_contact = _FIRST_CONTACT * deadline + _HANDSHAKE_SECONDS * len(self._peers)
        for rank in list(self.awaited):
            peer = self._peers[rank]
            if peer.silence.seconds > (deadline if peer.silence.ever_heard else first_contact):
                self._given_up[rank] = "silent"
            elif peer.asked_since is not None and now - peer.asked_since > deadline:
                self._given_up[rank] = "losing"
            else:
                continue
            peer.asked_since = None
            self.awaited.remove(rank)
