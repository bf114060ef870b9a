"""A view of a run in progress, for the progress bar and the live page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from rootmesh.control.conductor import Conductor

RankState = Literal["awaited", "up", "late", "gone"]


@dataclass(frozen=True)
class Snapshot:
    """Valid only during the call that it is passed to, since the conductor moves on."""

    conductor: Conductor
    states: Sequence[RankState] = ("up",)
    """One for each of the conductor's ranks."""


Watch = Callable[[Snapshot], None]
