"""Giving lost nodes time to return before a run stops by itself."""

import math
from collections.abc import Collection

from rootmesh.coordinator.actions import Action
from rootmesh.coordinator.seating import Seating
from rootmesh.transport.effects import Say
from rootmesh.transport.timing import Timing

_GRACE = 60.0
"""Seconds from the latest loss. It is enough for a process or a container to be started again."""


class Absence:
    def __init__(
        self, seating: Seating, timing: Timing, wait: float | None, actions: list[Action]
    ) -> None:
        self._seating, self._timing, self._actions = seating, timing, actions
        self._grace = min(_GRACE, wait or _GRACE)
        self.note_loss()

    def note_loss(self) -> None:
        self._until, self._said = self._timing.listened + self._grace, False

    def worth_waiting(self, present: Collection[int]) -> bool:
        """Whether a seat that is not among `present` may yet come back."""
        seating, left = self._seating, self._until - self._timing.listened
        missing = sorted(set(seating.expected).difference(present))
        if not missing or (left <= 0 and not seating.loading()):
            return False
        if left > 0 and not self._said:
            self._said = True
            whom = seating.agents(missing)
            self._actions.append(Say(f"Waiting up to {math.ceil(left)} seconds for {whom}."))
        return True
