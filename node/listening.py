"""Where a node listens for its neighbours, and the address that they are told."""

import threading
import time
from collections.abc import Callable

from rootmesh.errors import RunError
from rootmesh.node.options import FIRST_WAIT, Options
from rootmesh.transport import addresses
from rootmesh.transport.addresses import Address
from rootmesh.transport.sockets import Socket, listen

_RETRY_SECONDS = 0.5


class Listener:
    """Without --bind or --advertise, it uses the interface that now leads to the coordinator."""

    def __init__(
        self,
        publisher: Socket,
        bind: Address | None,
        advertise: Address | None,
        say: Callable[[str], None],
    ) -> None:
        self.publisher, self._bind, self._advertise, self._say = publisher, bind, advertise, say
        self.follows_route = bind is None or (bind.is_wildcard and advertise is None)
        self._bound: dict[Address, Address] = {}

    def address_on(self, route: str) -> Address:
        """Bind if need be, and return the address to advertise. `route` is the interface's host."""
        bind = self._bind or Address(route, 0)
        new = bind not in self._bound
        if new:
            self._bound[bind] = listen(self.publisher, bind)
        bound = self._bound[bind]
        told = self._advertise or Address(route if bound.is_wildcard else bound.host, 0)
        address = Address(told.host, told.port or bound.port)
        if new:
            self._say(
                f"Listening for neighbours on {bound}" + f", as {address}" * (address != bound)
            )
        return address


def await_route(
    options: Options, say: Callable[[str], None], leaving: threading.Event
) -> str | None:
    """Wait for a route to the coordinator, and return this machine's host on it."""
    limit, began, said = options.wait or FIRST_WAIT, time.monotonic(), False
    while True:
        numeric = addresses.resolve(options.coordinator)
        if host := next(filter(None, map(addresses.host_facing, numeric)), None):
            return host
        lack = "no route leads to it" if numeric else "its name is unknown"
        what = f"the coordinator at {options.coordinator}: {lack}"
        if time.monotonic() - began > limit:
            raise RunError(f"Gave up after {limit:g} seconds on {what}.")
        if not said:
            say(f"Waiting up to {limit:g} seconds for {what}.")
            said = True
        if leaving.wait(_RETRY_SECONDS):
            return None
