"""How long to wait for someone who is silent."""

import math
from typing import Literal

LEAST_DEADLINE = 2.0
LONGEST_DEADLINE = 30.0
BUSY_LIMIT = 900.0
"""Seconds that a node may spend inside one call before it counts as silent."""
_BEAT = 0.5
_SHORTEST_BEAT = 0.01
_MARGIN = 3
_HALF_LIFE = 30.0
_RANKS_PER_SECOND = 50
"""Many nodes often share few cores, so a large run starts with a longer deadline."""


class Timing:
    """A clock that runs only while its owner listens, and a deadline that follows the network.

    A process that was frozen, starved or busy has heard nothing through no fault of the others.
    """

    def __init__(self, deadline: float | Literal["never"] | None, watched: bool = False) -> None:
        """If the processes are `watched`, a death is seen, and need not be guessed from silence."""
        self.never = deadline == "never" or (watched and deadline is None)
        self._fixed = None if isinstance(deadline, str) else deadline
        self.beat = max(_SHORTEST_BEAT, min(_BEAT, (self._fixed or math.inf) / 4))
        """Seconds between heartbeats. The owner must wake at least twice as often."""
        self.floor = LEAST_DEADLINE
        self.listened = 0.0
        self._now = math.inf
        self._longest_gap = self._longest_gap_at = 0.0

    def expect_ranks(self, ranks: int) -> None:
        self.floor = min(LONGEST_DEADLINE, LEAST_DEADLINE + ranks / _RANKS_PER_SECOND)

    def advance(self, now: float) -> None:
        if now > self._now:
            self.listened += min(now - self._now, self.beat)
        self._now = now

    def heard(self, last_heard: float) -> float:
        """Learn from the gap since someone was last heard, and give the time to note for them."""
        gap = self.listened - last_heard
        if gap > self.beat:
            # An outage says little about the usual delay, so it raises the deadline only by half.
            gap = gap if gap <= self.suspicion else self.suspicion / 2
            if gap > self._usual_gap():
                self._longest_gap, self._longest_gap_at = gap, self.listened
        return self.listened

    def _usual_gap(self) -> float:
        return self._longest_gap * math.exp2((self._longest_gap_at - self.listened) / _HALF_LIFE)

    @property
    def suspicion(self) -> float:
        """The silence after which someone is probably gone, whether or not they are waited for."""
        return self._fixed or min(LONGEST_DEADLINE, max(self.floor, _MARGIN * self._usual_gap()))

    @property
    def deadline(self) -> float:
        return math.inf if self.never else self.suspicion


class Silence:
    """One remote end's silence, and when to dial it anew: a black-holed link never heals itself."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._heard_at = self._dialled_at = timing.listened
        self._redials = 0
        self.ever_heard = False

    def hear(self) -> None:
        timing = self._timing
        self._heard_at = timing.heard(self._heard_at) if self.ever_heard else timing.listened
        self._redials, self.ever_heard = 0, True

    @property
    def seconds(self) -> float:
        return self._timing.listened - self._heard_at

    def take_redial(self) -> bool:
        """Whether to dial again now. The waits grow, as a redial cuts off a frame on its way."""
        timing = self._timing
        wait = 2 * max(LEAST_DEADLINE, timing.suspicion) * min(1 + self._redials, 3)
        if timing.listened - max(self._heard_at, self._dialled_at) < wait:
            return False
        self._dialled_at = timing.listened
        self._redials += 1
        return True
