"""What the node's state machine asks of its shell."""

from dataclasses import dataclass

from rootmesh.errors import InputError, RunError
from rootmesh.transport.addresses import Address
from rootmesh.transport.effects import Say, Store


@dataclass(slots=True)
class Tell:
    """Send a frame to the coordinator."""

    frame: bytes


@dataclass(slots=True)
class Publish:
    frame: bytes


@dataclass(slots=True)
class Subscribe:
    """Take just these topics from now on."""

    topics: tuple[bytes, ...]


@dataclass(slots=True)
class Request:
    """Subscribe to a topic for a moment, which is how a subscriber speaks to its publishers."""

    topic: bytes


@dataclass(slots=True)
class Dial:
    """Be connected to just these neighbours."""

    peers: list[Address]


@dataclass(slots=True)
class Redial:
    peer: Address | None
    """None for the coordinator."""


@dataclass(slots=True)
class Exit:
    error: InputError | RunError | None = None


Action = Tell | Publish | Subscribe | Request | Dial | Redial | Exit | Say | Store
