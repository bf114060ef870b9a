"""TCP addresses, as people write them and as ZeroMQ wants them."""

import ipaddress
import re
import socket
from typing import NamedTuple

from rootmesh.errors import InputError

_FORM = re.compile(r"(?:tcp://)?(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+|\*))(?::([0-9]{1,5}|\*))?")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if self.is_ipv6 else self.host
        return f"tcp://{host}:{self.port}"

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    @property
    def is_numeric(self) -> bool:
        try:
            ipaddress.ip_address(self.host)
        except ValueError:
            return False
        return True

    @property
    def is_wildcard(self) -> bool:
        return self.is_numeric and ipaddress.ip_address(self.host).is_unspecified

    @property
    def is_loopback(self) -> bool:
        return self.is_numeric and ipaddress.ip_address(self.host).is_loopback


def parse(text: str, what: str, default_port: int | None = None) -> Address:
    """Read `tcp://HOST:PORT`. The scheme may be left out, and so may a port that has a default."""
    if match := _FORM.fullmatch(text):
        host, digits = match[1] or match[2], match[3]
        port = default_port if digits is None else int(digits.replace("*", "0"))
        if port is not None and port < 2**16:
            return Address("0.0.0.0" if host == "*" else host, port)
    raise InputError(f"{what} must look like tcp://HOST:PORT, not {text!r}.")


def resolve(address: Address) -> list[Address]:
    """The address with each of its numeric hosts, IPv4 first. This may block for seconds."""
    if address.is_numeric:
        return [address]
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    numeric = dict.fromkeys(Address(str(entry[4][0]), address.port) for entry in found)
    return sorted(numeric, key=lambda each: each.is_ipv6)


def host_facing(remote: Address) -> str | None:
    """This machine's address on the route to a numeric address, if there is a route."""
    family = socket.AF_INET6 if remote.is_ipv6 else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(remote)  # For UDP this only looks up the route.
            return str(probe.getsockname()[0])
    except OSError:
        return None
