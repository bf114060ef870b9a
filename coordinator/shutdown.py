"""Saying goodbye until every living node has heard it."""

from rootmesh.coordinator.actions import Action, Exit, Send
from rootmesh.errors import InputError, RunError
from rootmesh.transport import wire
from rootmesh.transport.messages import Goodbye
from rootmesh.transport.timing import LONGEST_DEADLINE, Timing

_DEADLINES = 3
"""Enough for a node to notice a dead connection and dial anew."""


class Shutdown:
    def __init__(
        self,
        goodbye: Goodbye,
        error: InputError | RunError | None,
        awaited: set[bytes],
        timing: Timing,
        actions: list[Action],
    ) -> None:
        self._frame, self._error, self.awaited = wire.encode(goodbye), error, awaited
        self._timing, self._actions = timing, actions
        deadline = min(max(timing.suspicion, timing.floor), LONGEST_DEADLINE)
        self._until = timing.listened + _DEADLINES * deadline
        self._over = False

    def tell(self, identity: bytes) -> None:
        self._actions.append(Send(identity, self._frame))

    def proceed(self) -> None:
        if not self._over and (not self.awaited or self._timing.listened > self._until):
            self._over = True
            self._actions.append(Exit(self._error))
