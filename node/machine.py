"""The node daemon as a state machine: frames and the time go in, and actions come out.

Its shell passes on every frame that has come, calls `wake` twice a heartbeat, calls `work` while
the node is `ready`, and carries out `take_actions()` after each. Only `work` can take long, and
meanwhile another thread sends `heartbeats`.
"""

import traceback
from collections.abc import Iterable

from rootmesh.agents.block import Position
from rootmesh.errors import InputError, RunError
from rootmesh.node import shutdown as farewell
from rootmesh.node.actions import Action, Exit, Publish, Redial, Tell
from rootmesh.node.exchange import Tally
from rootmesh.node.memory import Memory
from rootmesh.node.options import FIRST_WAIT, RETURN_WAIT, Options
from rootmesh.node.worker import Worker
from rootmesh.scenarios.in_force import comparable
from rootmesh.schema.scenario import Scenario
from rootmesh.transport import addresses, wire
from rootmesh.transport.effects import Say
from rootmesh.transport.messages import (
    Answer,
    Command,
    Directory,
    Failure,
    Goodbye,
    Heartbeat,
    HeartbeatReply,
    Hello,
    Leaving,
    Message,
    Welcome,
)
from rootmesh.transport.software import software_of
from rootmesh.transport.timing import Silence, Timing

_QUIET_WAIT = 1.0
_FAILURE_WAIT = 5.0
_LEAVING_BEATS = 3


class Node:
    def __init__(
        self, scenario: Scenario, options: Options, address: addresses.Address, memory: Memory
    ) -> None:
        self._scenario, self._options, self._address = scenario, options, address
        self._settings, self._memory = comparable(scenario), memory
        self._software = software_of(scenario)
        self.timing = Timing(scenario.deadline, options.launched)
        self._silence = Silence(self.timing)
        self._actions: list[Action] = []
        self._tally = Tally()
        self._rank: Worker | None = None
        self._to_load: Welcome | None = None
        self._term = self._number = self._directory = self._answered = 0
        self._answer = b""
        self._next_beat = self._next_hello = self._failed_at = 0.0
        self._error: InputError | RunError | None = None
        self._leave_at: float | None = None
        self._said_waiting = self._standing_by = self._over = False

    def take_actions(self) -> list[Action]:
        actions = self._actions.copy()
        self._actions.clear()
        return actions

    def from_coordinator(self, frame: bytes, now: float) -> None:
        self.timing.advance(now)
        try:
            message = wire.decode_from_coordinator(frame)
        except wire.OtherVersionError as error:
            versions = f"speaks {error}, and this node version {wire.VERSION}"
            self._exit(InputError(f"The coordinator {versions}. Install one release on both."))
            return
        except ValueError:
            self._tally.dropped += 1
            return
        self._silence.hear()
        self._said_waiting = False
        if isinstance(message, Goodbye):
            self._part(message)
        elif self._error is not None:
            return
        elif isinstance(message, HeartbeatReply):
            self._check_roll(message)
        elif message.term != self._term:
            return
        elif isinstance(message, Welcome):
            self._accept(message)
        elif isinstance(message, Directory):
            self._meet(message)
        else:
            self._take(message)

    def from_peers(self, frames: Iterable[bytes], now: float) -> None:
        self.timing.advance(now)
        if (rank := self._rank) is not None:
            for frame in frames:
                rank.exchange.receive(frame)

    def subscribed(self, topic: bytes) -> None:
        if self._rank is not None:
            self._rank.exchange.resend(topic)

    def wake(self, now: float) -> None:
        timing, rank = self.timing, self._rank
        timing.advance(now)
        if now >= self._next_beat:
            self._next_beat = now + 0.9 * timing.beat  # The shell's timer is not exact.
            self._actions += self.heartbeats(0.0)
            if self._error is not None:
                self._report(self._error)
        if rank is not None:
            rank.exchange.redial_silent()
            if rank.in_window:
                rank.exchange.give_up_overdue()
            if rank.exchange.run_finished:
                self._part(Goodbye("finished"))
        if self._error is not None and timing.listened - self._failed_at > _FAILURE_WAIT:
            self._exit(self._error)
        if self._leave_at is not None and (rank is None or timing.listened > self._leave_at):
            self._exit(None)
        self._mind_coordinator()

    def heartbeats(self, busy: float) -> list[Tell | Publish]:
        """This changes nothing, so it is safe to call while `work` runs."""
        hears = self._silence.seconds <= self.timing.suspicion
        beat, rank = (
            Tell(wire.encode(Heartbeat(self._term, self._answered, hears, busy))),
            self._rank,
        )
        return [beat] if rank is None else [beat, rank.exchange.pulse(busy > 0)]

    @property
    def ready(self) -> bool:
        if self._over or self._error is not None:
            return False
        return self._to_load is not None or (self._rank is not None and self._rank.ready)

    def packets_lacking(self) -> int:
        return 0 if self._rank is None else self._rank.packets_lacking()

    def work(self) -> None:
        try:
            if self._to_load is not None:
                self._load(self._to_load)
            elif self._rank is not None and (reply := self._rank.work()) is not None:
                tally = self._tally
                answer = Answer(self._term, self._number, reply, tally.missed, tally.dropped)
                self._answer = wire.encode(answer)
                self._actions.append(Tell(self._answer))
                self._answered = self._number
        except (InputError, RunError) as error:
            self.fail(error)
        except MemoryError:
            self.fail(RunError("A node ran out of memory."))
        except Exception:
            self.fail(RunError(f"Internal error in a node:\n{traceback.format_exc()}"))

    def fail(self, error: InputError | RunError) -> None:
        """Stop working, and exit with this error once the coordinator knows of it."""
        if self._error is None:
            self._error, self._failed_at = error, self.timing.listened
            self._report(error)

    def leave(self) -> None:
        """Go at the user's wish. If the whole run is being stopped, stay for its last barrier."""
        if self._leave_at is None:
            self._actions.append(Say("Leaving the run."))
            self._leave_at = self.timing.listened + _LEAVING_BEATS * self.timing.beat

    def listen_at(self, address: addresses.Address) -> None:
        if address != self._address:
            self._address, self._term = address, 0  # The next roll then calls for a hello.

    def _report(self, error: InputError | RunError) -> None:
        self._tell(Failure(isinstance(error, InputError), str(error)))

    def _tell(self, message: Message) -> None:
        self._actions.append(Tell(wire.encode(message)))

    def _exit(self, error: InputError | RunError | None) -> None:
        if not self._over:
            self._over = True
            self._tell(Leaving())
            self._actions.append(Exit(self._error or error))

    def _mind_coordinator(self) -> None:
        silence, where = self._silence, self._options.coordinator
        known = silence.ever_heard
        limit = self._options.wait or (RETURN_WAIT if known else FIRST_WAIT)
        if silence.seconds > limit and not self._options.launched:
            what = "has not come back" if known else "has not answered"
            self._exit(RunError(f"The coordinator at {where} {what} in {limit:g} seconds."))
        elif silence.take_redial():
            self._actions.append(Redial(None))
        quiet = self.timing.suspicion if known else _QUIET_WAIT
        if silence.seconds > quiet and not self._said_waiting:
            self._said_waiting = True
            what = f"the coordinator at {where}{' to come back' * known}"
            self._actions.append(Say(f"Waiting up to {limit:g} seconds for {what}."))

    def _check_roll(self, roll: HeartbeatReply) -> None:
        self.timing.floor = roll.deadline
        if roll.stopping and self._leave_at is not None:
            self._leave_at = self.timing.listened + self.timing.suspicion
        new_term = roll.term != self._term
        if new_term:
            self._term, self._next_hello = roll.term, 0.0
            self._number = self._directory = self._answered = 0
        if (new_term or roll.standing_by) and self._rank is not None:
            # The block holds still, so that the position in the Hello stays true.
            self._rank.take(None)
        if roll.standing_by and not self._standing_by:
            self._actions.append(Say("Standing by until an agent is free."))
        self._standing_by = roll.standing_by
        behind = roll.number > self._number or roll.directory > self._directory
        if new_term or roll.hello_wanted or behind:
            self._greet()

    def _greet(self) -> None:
        if self.timing.listened < self._next_hello or self._to_load is not None:
            return
        self._next_hello = self.timing.listened + self.timing.beat / 2
        options, rank = self._options, self._rank
        hello = Hello(
            term=self._term,
            settings=self._settings,
            software=self._software,
            address=str(self._address),
            agent=options.agent,
            data_name=options.data_name,
            last_agent=self._memory.agent,
            keeps_state=options.keeps_state,
            run=rank.run if rank else b"",
            rank=rank.number if rank else None,
            position=rank.block.position if rank else Position(),
            saved=self._memory.positions(rank.run, rank.number) if rank else [],
        )
        self._tell(hello)

    def _accept(self, welcome: Welcome) -> None:
        rank = self._rank
        if rank is not None and (rank.run, rank.number) == (welcome.run, welcome.rank):
            self._to_load, self._next_hello = None, 0.0
            self._greet()
        else:
            self._to_load = welcome

    def _load(self, welcome: Welcome) -> None:
        if self._rank is not None and self._rank.run != welcome.run:
            self._tally = Tally()
        self._rank = self._to_load = None
        self._number = self._directory = self._answered = 0
        self._software = software_of(self._scenario)  # The files may have changed during the wait.
        parts = (self._memory, self.timing, self._tally, self._actions)
        self._rank = Worker(self._scenario, welcome, self._options.data, *parts)
        self._next_hello = 0.0
        self._greet()

    def _meet(self, directory: Directory) -> None:
        if self._rank is None or directory.version <= self._directory:
            return
        try:
            peers = {rank: addresses.parse(text, "A peer") for rank, text in directory.peers}
        except InputError:
            self._tally.dropped += 1
            return
        self._directory = directory.version
        self._rank.exchange.meet(peers)

    def _take(self, command: Command) -> None:
        if self._rank is None or command.directory > self._directory:
            self._greet()
        elif command.number == self._answered:
            self._actions.append(Tell(self._answer))
        elif command.number > self._number:
            self._number = command.number
            self._rank.take(command.order)

    def _part(self, goodbye: Goodbye) -> None:
        if self._over:
            return
        self._actions += farewell.last_actions(goodbye, self._rank)
        self._exit(farewell.error_in(goodbye))
