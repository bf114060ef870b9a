"""What the coordinator's state machine asks of its shell."""

from dataclasses import dataclass

from rootmesh.control.result import Result
from rootmesh.errors import InputError, RunError
from rootmesh.transport.effects import Say, Store


@dataclass(slots=True)
class Send:
    identity: bytes
    frame: bytes


@dataclass(slots=True)
class WakeAt:
    """Call `wake` at this time, as well as at the usual ones."""

    time: float


@dataclass(slots=True)
class Show:
    """A window has ended, so there is something new to see."""


@dataclass(slots=True)
class Deliver:
    """Keep the result. This comes before the nodes are let go."""

    result: Result


@dataclass(slots=True)
class Exit:
    error: InputError | RunError | None


Action = Send | WakeAt | Show | Deliver | Exit | Say | Store
