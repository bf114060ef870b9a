"""The coordinator daemon as a state machine: frames and the time go in, and actions come out.

It gathers nodes, relays a conductor's orders to them, and says goodbye. If it runs out of nodes it
gathers again and goes on from a checkpoint, just as it does after a restart. Its shell passes on
every frame that has come, calls `wake` twice a heartbeat, and carries out `take_actions()`.
"""

import msgspec

from rootmesh.control.conductor import Conductor, NoAgentLeft, share_out
from rootmesh.control.progress import Progress
from rootmesh.control.snapshot import RankState, Snapshot
from rootmesh.coordinator.absence import Absence
from rootmesh.coordinator.actions import Action, Deliver, Send
from rootmesh.coordinator.checkpoints import FILES, Checkpoints
from rootmesh.coordinator.differences import Differences
from rootmesh.coordinator.gathering import Gathering, Rules
from rootmesh.coordinator.reception import Reception
from rootmesh.coordinator.registry import Member, Registry
from rootmesh.coordinator.relay import Relay
from rootmesh.coordinator.shutdown import Shutdown
from rootmesh.data.networks.network import Network
from rootmesh.errors import InputError, RunError
from rootmesh.scenarios.in_force import comparable
from rootmesh.schema.scenario import Scenario
from rootmesh.transport import wire
from rootmesh.transport.effects import Say, Store
from rootmesh.transport.messages import (
    Answer,
    Failure,
    Goodbye,
    Heartbeat,
    HeartbeatReply,
    Hello,
    Leaving,
)
from rootmesh.transport.software import software_of
from rootmesh.transport.timing import BUSY_LIMIT, LONGEST_DEADLINE, Timing

_WORTH_KEEPING = 60.0
"""A run that fails sooner leaves no checkpoint in the way of the next attempt."""
_LATE = 2
"""Heartbeats after which a rank is shown as late."""


class Coordinator:
    def __init__(
        self,
        scenario: Scenario,
        network: Network,
        checkpoints: Checkpoints,
        rules: Rules,
        term: int,
    ) -> None:
        """`term` must differ from that of any earlier coordinator: a large random number does."""
        self._scenario, self._network, self._checkpoints = scenario, network, checkpoints
        self._rules, self._term = rules, term
        self._ranks = share_out(len(network.names), checkpoints.charter.ranks)
        self.timing = Timing(scenario.deadline, rules.own_nodes)
        self.timing.expect_ranks(len(self._ranks))
        self._now, self._resumed = 0.0, checkpoints.any
        self._actions: list[Action] = []
        self._registry = Registry(network.names, self._ranks, self.timing)
        self._absence = Absence(self._registry, self.timing, rules.wait, self._actions)
        self._differences = Differences(software_of(scenario), self._registry)
        # The launcher's own nodes got their scenario from it, with any changes that they need.
        settings = None if rules.own_nodes else comparable(scenario)
        self._reception = Reception(
            settings, network.names, checkpoints.charter, self._registry, self._actions
        )
        self._conductor = self._new_conductor(checkpoints.newest())
        self._stage: Gathering | Relay | Shutdown = self._new_gathering()

    def take_actions(self) -> list[Action]:
        actions = self._actions.copy()
        self._actions.clear()
        return actions

    def snapshot(self) -> Snapshot:
        return Snapshot(self._conductor, [self._state_of(s) for s in range(len(self._ranks))])

    def receive(self, identity: bytes, frame: bytes, now: float) -> None:
        self._advance(now)
        try:
            message = wire.decode_from_node(frame)
        except wire.OtherVersionError as error:
            self._reception.turn_away_version(identity, error)
            return
        except ValueError:
            self._checkpoints.tallies.dropped += 1
            return
        member, stage = self._registry.members.get(identity), self._stage
        if isinstance(message, Leaving):
            self.gone(identity, "has left")
        elif isinstance(stage, Shutdown):
            stage.tell(identity)
        elif isinstance(message, Heartbeat):
            self._call_roll(identity, member, message)
        elif isinstance(message, Failure):
            self._hear_failure(identity, member, message)
        elif message.term != self._term:
            return
        elif isinstance(message, Hello):
            self._greet(identity, message)
        elif member is not None and isinstance(stage, Relay):
            self._hear_answer(stage, member, message)

    def wake(self, now: float) -> None:
        self._advance(now)
        if not isinstance(self._stage, Shutdown):
            deadline = self.timing.deadline
            for member in list(self._registry.holders.values()):
                if member.playing and self._registry.silence(member) > deadline:
                    self._lose(member, "is silent")
                elif member.playing:
                    self._absence.mind_silence(member)
            self._assign()
        self._proceed()

    def gone(self, identity: bytes, how: str) -> None:
        """A node's process has ended, so there is no need to wait for a deadline."""
        if isinstance(self._stage, Shutdown):
            self._stage.awaited.discard(identity)
        elif member := self._registry.members.get(identity):
            self._lose(member, how)
            self._registry.remove(member)
            self._assign()
        self._proceed()

    def await_restart(self, identity: bytes, how: str) -> None:
        """A node's process has ended and another is being started. The run waits for that one."""
        member = self._registry.members.get(identity)
        if member is not None and member.playing:
            self._say_lost(member, how, " It is being started again.")
            self._gather_again()
        self.gone(identity, how)

    def give_up(self, identity: bytes, rank: int, how: str, cause: InputError | RunError) -> None:
        """A node's process has ended for good. If the run needs it, it fails with `cause`."""
        self._registry.given_up[rank] = cause
        if self.gathering and not self._checkpoints.written:
            self.fail(cause)
        self.gone(identity, how)

    def stop(self) -> None:
        """End with the results so far."""
        if isinstance(self._stage, Relay):
            self._conductor.stop()
        elif isinstance(self._stage, Gathering):
            more = " Go on with --resume." if self._checkpoints.any else ""
            error = RunError(f"Stopped while waiting for nodes, so there is no result.{more}")
            self._part(Goodbye("stopped"), error)

    def fail(self, error: InputError | RunError) -> None:
        if not isinstance(self._stage, Shutdown):
            bad_input = isinstance(error, InputError)
            self._part(Goodbye("bad input" if bad_input else "failed", str(error)), error)

    @property
    def gathering(self) -> bool:
        return isinstance(self._stage, Gathering)

    @property
    def over(self) -> bool:
        """Whether the nodes have been told to exit."""
        return isinstance(self._stage, Shutdown)

    def _advance(self, now: float) -> None:
        self._now = now
        self.timing.advance(now)

    def _new_conductor(self, progress: Progress | None) -> Conductor:
        return Conductor(self._scenario, self._network, self._ranks, lambda: self._now, progress)

    def _new_gathering(self) -> Gathering:
        progress, rules = self._checkpoints.newest(), self._rules
        return Gathering(self._registry, progress, self.timing, rules, self._actions)

    def _state_of(self, rank: int) -> RankState:
        member = self._registry.holders.get(rank)
        if isinstance(self._stage, Gathering):
            return "up" if member and member.ready else "awaited"
        if member is None or not member.playing:
            return "gone"
        return "late" if self._registry.silence(member) > _LATE * self.timing.beat else "up"

    def _call_roll(self, identity: bytes, member: Member | None, beat: Heartbeat) -> None:
        relay = self._stage if isinstance(self._stage, Relay) else None
        number = directory = 0
        if member is not None:
            if beat.hears and (beat.busy <= BUSY_LIMIT or self.timing.never):
                member.heard_at = self.timing.heard(member.heard_at)
                self._admit(member)
            if relay and member.rank is not None and relay.addresses(member.rank):
                number, directory = relay.number, relay.directory
                if (beat.term, beat.answered) == (self._term, number) and relay.awaits(member.rank):
                    relay.repeat(member.rank)
        roll = HeartbeatReply(
            term=self._term,
            hello_wanted=member is None or (member.rank is not None and not member.ready),
            standing_by=member is not None and member.rank is None,
            stopping=self._conductor.stopping,
            number=number,
            directory=directory,
            deadline=min(self.timing.suspicion, LONGEST_DEADLINE),
        )
        self._actions.append(Send(identity, wire.encode(roll)))

    def _greet(self, identity: bytes, hello: Hello) -> None:
        known = self._registry.members.get(identity)
        if known is not None and known.hello.address != hello.address:
            self._lose(known, "has a new address")
        member = self._reception.greet(identity, hello, self._term)
        if member is None:
            return
        member.heard_at = self.timing.listened
        if member.rank is None:
            self._assign()
        elif member.playing and isinstance(self._stage, Relay):
            self._stage.repeat(member.rank)
        else:
            self._admit(member)
        self._proceed()

    def _assign(self) -> None:
        for replaced in self._reception.assign(self.gathering, self._term):
            self._lose(replaced, "is replaced")

    def _admit(self, member: Member) -> None:
        if isinstance(self._stage, Relay) and member.ready and not member.playing:
            assert member.rank is not None
            self._bring_in(member)
            self._conductor.admit(member.rank)
            self._actions.append(Say(f"{self._registry.node_of(member)} is back."))

    def _bring_in(self, member: Member) -> None:
        member.playing = True
        self._conductor.avoid_epoch(member.last_epoch)
        self._differences.record(member)

    def _lose(self, member: Member, how: str) -> None:
        relay = self._stage
        if not member.playing or not isinstance(relay, Relay):
            return
        assert member.rank is not None
        member.playing = False
        self._say_lost(member, how)
        self._absence.note_loss()
        if relay.can_lose(member.rank):
            self._checkpoints.tallies.missed += 1
            relay.lose(member.rank)
        else:
            self._gather_again()

    def _say_lost(self, member: Member, how: str, more: str = "") -> None:
        when = f"after slot {self._conductor.progress.slot:,}"
        self._actions.append(Say(f"{self._registry.node_of(member)} {how} {when}.{more}"))

    def _gather_again(self) -> None:
        self._term += 1
        for other in self._registry.members.values():
            other.ready = other.playing = False
        self._stage = self._new_gathering()
        if self._conductor.stopping:
            self.stop()

    def _hear_answer(self, relay: Relay, member: Member, answer: Answer) -> None:
        if member.playing:
            member.heard_at = self.timing.heard(member.heard_at)
        if answer.missed or answer.dropped:
            by_node = self._checkpoints.tallies.by_node
            by_node[member.identity.hex()] = (answer.missed, answer.dropped)
        try:
            relay.answer(member, answer.number, answer.reply)
        except msgspec.ValidationError as error:
            self.fail(RunError(f"{self._registry.node_of(member)} gave a bad answer: {error}."))
        self._proceed()

    def _hear_failure(self, identity: bytes, member: Member | None, failure: Failure) -> None:
        if member is not None and member.rank is not None:
            latecomer = self._checkpoints.any and not (member.proven or self._rules.own_nodes)
            if not failure.bad_input and (member.playing or not latecomer):
                self._reject_run(RunError(failure.text))
                return
            if not latecomer:
                whose = "" if self._rules.own_nodes else f"{self._registry.node_of(member)}: "
                self._reject_run(InputError(whose + failure.text))
                return
        self._reception.refuse(identity, failure.text)
        self.gone(identity, "is refused")

    def _proceed(self) -> None:
        try:
            if isinstance(self._stage, Gathering) and self._stage.complete():
                self._begin()
            if isinstance(self._stage, Relay) and (result := self._stage.proceed()):
                result.missed, result.faults["dropped"] = self._checkpoints.tallies.totals()
                result.notes += self._differences.notes()
                self._actions.append(Deliver(result))
                self._part(Goodbye("stopped" if result.cause == "interrupted" else "finished"))
        except NoAgentLeft:
            self._actions.append(self._checkpoints.write_latest(self._conductor.progress))
            self._gather_again()
        except (InputError, RunError) as error:
            (self.fail if self.gathering else self._reject_run)(error)
        if isinstance(self._stage, Shutdown):
            self._stage.proceed()

    def _reject_run(self, error: InputError | RunError) -> None:
        """Fail through a fault of the scenario, which resuming would only meet again."""
        if self._conductor.progress.seconds < _WORTH_KEEPING and not self._resumed:
            self._actions += [Store(name, None) for name in FILES]
        self.fail(error)

    def _begin(self) -> None:
        ready, checkpoints = self._registry.ready(), self._checkpoints
        progress, positions = None, {rank: m.hello.position for rank, m in ready.items()}
        if checkpoints.any:
            restart = checkpoints.choose({rank: member.hello for rank, member in ready.items()})
            progress, positions = restart.progress, restart.positions
            self._actions.append(Say(f"Going on after slot {progress.slot:,}."))
        elif not self._rules.own_nodes:
            self._actions.append(Say(f"All {len(ready):,} nodes are here."))
        self._conductor = self._new_conductor(progress)
        for member in ready.values():
            self._bring_in(member)
        parts = (self._registry.holders, checkpoints, self._absence, self._term, lambda: self._now)
        self._stage = Relay(self._conductor, positions, *parts, self._actions)

    def _part(self, goodbye: Goodbye, error: InputError | RunError | None = None) -> None:
        members = self._registry.members
        awaited = {m.identity for m in members.values() if not self._registry.silent(m)}
        if error is not None and self._rules.own_nodes:
            awaited.clear()
        self._stage = Shutdown(goodbye, error, awaited, self.timing, self._actions)
        for identity in members:
            self._stage.tell(identity)
