"""The network key: one shared secret, from which both ends' CURVE key pairs follow."""

import hmac
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.utils import z85

from rootmesh.errors import InputError

_LABEL = "rootmesh-key-1"
_SECRET_BYTES = 32


@dataclass(frozen=True)
class Key:
    secret: bytes = field(default_factory=lambda: secrets.token_bytes(_SECRET_BYTES), repr=False)

    def pair(self, role: str) -> tuple[bytes, bytes]:
        """The public and the secret key of "server" or "client", in Z85."""
        secret = z85.encode(hmac.digest(self.secret, f"{_LABEL} {role}".encode(), "sha256"))
        return zmq.curve_public(secret), secret


def write_new_key(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InputError(f"{path} already exists, and a key is never overwritten.") from None
    except OSError as error:
        raise InputError(f"Cannot write the key {path}: {error.strerror}.") from error
    with os.fdopen(descriptor, "w") as file:
        file.write(f"{_LABEL} {Key().secret.hex()}\n")


def read_key(path: Path) -> Key:
    remedy = "Make one with `rootmesh keygen FILE`, and copy it to every machine."
    try:
        with path.open("rb") as file:
            label, digits = file.read(256).decode("utf-8-sig").split()
        secret = bytes.fromhex(digits)
    except OSError as error:
        raise InputError(f"Cannot read the key {path}: {error.strerror}. {remedy}") from error
    except ValueError:
        label, secret = "", b""
    if label != _LABEL or len(secret) != _SECRET_BYTES:
        raise InputError(f"{path} is not a network key. {remedy}")
    return Key(secret)
