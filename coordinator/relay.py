"""Passing a conductor's orders to the ranks, with checkpoints, barriers and paced ticks."""

from collections.abc import Callable, Generator, Mapping
from typing import Any

import msgspec
import numpy as np

from rootmesh.agents.block import Position
from rootmesh.agents.orders import Reply, Rewire, Window
from rootmesh.control.conductor import Conductor
from rootmesh.control.result import Result
from rootmesh.coordinator.absence import Absence
from rootmesh.coordinator.actions import Action, Send, Show, WakeAt
from rootmesh.coordinator.checkpoints import Checkpoints
from rootmesh.coordinator.registry import Member
from rootmesh.queries.base import Inquiry, Order
from rootmesh.schema import limits
from rootmesh.transport import wire
from rootmesh.transport.messages import Command, Directory, Save

_SAVE_EVERY = 2.0
_SAVE_SHARE = 0.03
"""Barriers are spaced so that they take at most this share of the time."""

_Steps = Generator[Order[Any] | None, list[Reply], Result]
"""None stands for waiting until the next tick is due, or for a lost node."""


class Relay:
    def __init__(
        self,
        conductor: Conductor,
        positions: Mapping[int, Position],
        holders: Mapping[int, Member],
        checkpoints: Checkpoints,
        absence: Absence,
        term: int,
        clock: Callable[[], float],
        actions: list[Action],
    ) -> None:
        self.conductor = conductor
        self._holders, self._checkpoints, self._absence = holders, checkpoints, absence
        self._term, self._clock, self._actions = term, clock, actions
        self.number = self.directory = 0
        self._order: Order[Any] | None = None
        self._answers: dict[int, Reply] = {}
        self._awaited: set[int] = set()
        self._sources: dict[int, list[int]] = {}
        self._addressed: set[int] = set()
        self._rank_starts = np.array([span.start for span in conductor.ranks])
        self._tick_due = clock()
        # Nodes that stayed up through a restart may be anywhere in the first window.
        self._save_due = None if checkpoints.any else clock()
        self._steps = self._conduct(positions)
        self._issue(next(self._steps))

    def _conduct(self, positions: Mapping[int, Position]) -> _Steps:
        conductor = self.conductor
        result = yield from self._pass_on(conductor.conduct(positions))
        while not conductor.scenario.slots and result.cause not in ("interrupted", "diverged"):
            if not (yield from self._await_lost()):
                break
            result = yield from self._pass_on(conductor.go_on())
        return result

    def _await_lost(self) -> Generator[None, list[Reply], bool]:
        """Wait while a lost node may return. Gives whether one has, or a stop came meanwhile."""
        conductor = self.conductor
        while {rank for rank, m in self._holders.items() if m.playing} <= set(conductor.audience):
            if not self._absence.worth_waiting(conductor.audience):
                return False
            if conductor.stopping:
                break
            yield None
        return True

    @property
    def _short_of_slots(self) -> bool:
        """Whether the others could use up an open-ended run before a lost node is back."""
        scenario, progress = self.conductor.scenario, self.conductor.progress
        open_ended = not (scenario.slots or scenario.period)
        return open_ended and 2 * progress.slot > limits.OPEN_ENDED_SLOTS

    def _pass_on(self, orders: Inquiry[Result]) -> _Steps:
        conductor, period = self.conductor, self.conductor.scenario.period
        order = next(orders)
        while True:
            if isinstance(order, Window):
                self._actions.append(self._checkpoints.write_latest(conductor.progress))
                if self._save_due is None:
                    self._save_due = self._clock() + _SAVE_EVERY
                elif self._clock() >= self._save_due:
                    yield from self._barrier()
                if self._short_of_slots:
                    yield from self._await_lost()
                if self._clock() < self._tick_due and not conductor.stopping:
                    self._actions.append(WakeAt(self._tick_due))
                    yield None
                # Ticks keep to their grid, but time lost in a stall is not made up in a burst.
                self._tick_due = max(self._tick_due + period, self._clock())
            answers = yield order
            if isinstance(order, Window):
                self._actions.append(Show())
            try:
                order = orders.send(answers)
            except StopIteration as end:
                result: Result = end.value
                if result.cause == "interrupted":
                    self._actions.append(self._checkpoints.write_latest(conductor.progress))
                    yield from self._barrier()
                return result

    def _barrier(self) -> Generator[Save, list[Reply], None]:
        began, audience = self._clock(), self.conductor.audience
        took = 0.0
        generation, store = self._checkpoints.write_generation(self.conductor.progress)
        self._actions.append(store)
        if any(self._holders[rank].hello.keeps_state for rank in audience):
            answers = yield Save(generation)
            took = self._clock() - began if len(answers) == len(audience) else 0.0
        self._save_due = self._clock() + max(_SAVE_EVERY, took / _SAVE_SHARE)

    def _issue(self, order: Order[Any] | None) -> None:
        self._order, self._answers = order, {}
        if order is None:
            return
        audience = self.conductor.audience
        self.number += 1
        self._awaited, self._addressed = set(audience), set(audience)
        if isinstance(order, Rewire):
            self.directory += 1
            for rank in audience:
                part = order.for_span(self.conductor.ranks[rank])
                senders = self._rank_starts.searchsorted(part.weights.senders, side="right") - 1
                self._sources[rank] = np.unique(senders).tolist()
                self._send_directory(rank)
                self._send(rank, self._command(part))
        else:
            frame = self._command(order)
            for rank in audience:
                self._send(rank, frame)

    def _command(self, order: Order[Any]) -> bytes:
        return wire.encode(Command(self._term, self.number, self.directory, order.name(), order))

    def _send(self, rank: int, frame: bytes) -> None:
        self._actions.append(Send(self._holders[rank].identity, frame))

    def _send_directory(self, rank: int) -> None:
        peers = [
            (source, self._holders[source].hello.address)
            for source in self._sources.get(rank, ())
            if source != rank and source in self._addressed
        ]
        self._send(rank, wire.encode(Directory(self._term, self.directory, peers)))

    def addresses(self, rank: int | None) -> bool:
        """Whether the rank was sent the current command."""
        return rank in self._addressed

    def awaits(self, rank: int | None) -> bool:
        return rank in self._awaited

    def repeat(self, rank: int) -> None:
        """Send again what a rank may have missed."""
        if rank in self._addressed:
            self._send_directory(rank)
        if rank in self._awaited and (order := self._order) is not None:
            if isinstance(order, Rewire):
                order = order.for_span(self.conductor.ranks[rank])
            self._send(rank, self._command(order))

    def answer(self, member: Member, number: int, reply: Reply) -> None:
        if number == self.number and member.rank in self._awaited and self._order is not None:
            answer = msgspec.convert(reply.answer, self._order.answer_type())
            self._awaited.remove(member.rank)
            self._answers[member.rank] = Reply(answer, reply.counts)
            member.proven |= isinstance(self._order, Window)

    def can_lose(self, rank: int) -> bool:
        conductor = self.conductor
        return conductor.progress.facts is not None and conductor.audience != [rank]

    def lose(self, rank: int) -> None:
        self.conductor.lose(rank)
        self._awaited.discard(rank)
        if rank in self._addressed:
            # Its neighbours may still hear its pulse, and must be told not to wait for it.
            self._addressed.remove(rank)
            self.directory += 1
            for other in self.conductor.audience:
                self._send_directory(other)

    def proceed(self) -> Result | None:
        """Go on if nothing is awaited. This raises what the conductor raises."""
        conductor = self.conductor
        if self._awaited:
            return None
        if self._order is not None:
            answers = [self._answers[rank] for rank in conductor.audience]
        elif self._clock() >= self._tick_due or conductor.stopping:
            answers = []
        else:
            return None
        try:
            self._issue(self._steps.send(answers))
        except StopIteration as end:
            result: Result = end.value
            return result
        return None
