"""Waiting for nodes in a run: lost ones before it stops by itself, silent ones with no deadline."""

import math
from collections.abc import Collection

from rootmesh.coordinator.actions import Action
from rootmesh.coordinator.registry import Member, Registry
from rootmesh.transport.effects import Say
from rootmesh.transport.timing import LONGEST_DEADLINE, Timing

_GRACE = 60.0
"""Seconds from the latest loss. It is enough for a process or a container to be started again."""


class Absence:
    def __init__(
        self, registry: Registry, timing: Timing, wait: float | None, actions: list[Action]
    ) -> None:
        self._registry, self._timing, self._actions = registry, timing, actions
        self._grace = min(_GRACE, wait or _GRACE)
        self.note_loss()

    def note_loss(self) -> None:
        self._until, self._said = self._timing.listened + self._grace, False

    def mind_silence(self, member: Member) -> None:
        """Say why the run stands still, once for each long silence."""
        overdue = self._registry.silence(member) > LONGEST_DEADLINE
        if overdue and not member.overdue:
            whose = self._registry.node_of(member)
            self._actions.append(Say(f"{whose} is busy or frozen, and is waited for."))
        member.overdue = overdue

    def worth_waiting(self, present: Collection[int]) -> bool:
        """Whether a rank that is not among `present` may yet come back."""
        registry, left = self._registry, self._until - self._timing.listened
        missing = sorted(set(range(len(registry.starts))).difference(present, registry.given_up))
        if not missing or (left <= 0 and not registry.loading()):
            return False
        if left > 0 and not self._said:
            self._said = True
            whom = registry.agents(missing)
            self._actions.append(Say(f"Waiting up to {math.ceil(left)} seconds for {whom}."))
        return True
