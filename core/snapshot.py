"""A view of a run in progress, for the progress bar and the live page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from rootmesh.core.conductor import Conductor

SeatState = Literal["awaited", "up", "late", "gone"]


@dataclass(frozen=True)
class Snapshot:
    """Valid only during the call that it is passed to, since the conductor moves on."""

    conductor: Conductor
    states: Sequence[SeatState] = ("up",)
    """One for each of the conductor's seats."""


Watch = Callable[[Snapshot], None]
