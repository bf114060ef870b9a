"""The frames between neighbours: a topic, a byte for the kind, and a msgpack array.

Topics have a fixed length, because ZeroMQ matches them by prefix. Decoding raises only ValueError.
"""

import struct
from typing import NamedTuple

import msgpack
import msgspec
import numpy as np

from rootmesh.core.orders import Parcel
from rootmesh.transport.messages import RUN_BYTES, Whole

EVERYONE = 0xFFFFFFFF
_TOPIC = struct.Struct(f">{RUN_BYTES}sI")
_REQUEST = struct.Struct(f">{RUN_BYTES}sIcIQ")
_PARCEL, _RESENT, _PULSE, _ASKING = b"P", b"R", b"H", b"?"
_FLOAT = np.dtype("<f8")


class Pulse(NamedTuple):
    """A node's heartbeat to its subscribers."""

    seat: Whole
    epoch: Whole
    slot: Whole
    """The last slot whose parcels it has sent."""
    busy: bool
    """It is inside a long call, and cannot resend anything yet."""
    finished: bool


_read_parcel = msgspec.msgpack.Decoder(tuple[Whole, Whole, Whole, Whole, Whole, bytes]).decode
_read_pulse = msgspec.msgpack.Decoder(Pulse).decode


def topic(run: bytes, receiver: int) -> bytes:
    return _TOPIC.pack(run, receiver)


def encode_parcel(run: bytes, receiver: int, parcel: Parcel) -> bytes:
    rows = parcel.rows.astype(_FLOAT, copy=False)
    fields = (parcel.seat, parcel.epoch, parcel.slot, parcel.phase, rows.shape[1], rows.tobytes())
    return b"".join((_TOPIC.pack(run, receiver), _PARCEL, msgpack.packb(fields)))


def encode_pulse(run: bytes, pulse: Pulse) -> bytes:
    return b"".join((_TOPIC.pack(run, EVERYONE), _PULSE, msgpack.packb(pulse)))


def as_resent(frame: bytes) -> bytes:
    """A parcel's frame, marked so that a receiver which has it already takes no offence."""
    return b"".join((frame[: _TOPIC.size], _RESENT, memoryview(frame)[_TOPIC.size + 1 :]))


def is_resent(frame: bytes) -> bool:
    return frame.startswith(_RESENT, _TOPIC.size)


def decode(frame: bytes) -> Parcel | Pulse:
    kind, body = frame[_TOPIC.size : _TOPIC.size + 1], memoryview(frame)[_TOPIC.size + 1 :]
    try:
        if kind in (_PARCEL, _RESENT):
            seat, epoch, slot, phase, width, floats = _read_parcel(body)
            rows = np.frombuffer(floats, _FLOAT).reshape(-1, width)
            if not np.isfinite(rows).all():
                raise ValueError("malformed: not finite")
            return Parcel(seat, epoch, slot, phase, rows)
        if kind == _PULSE:
            return _read_pulse(body)
    except (msgspec.DecodeError, OverflowError, RecursionError) as error:
        raise ValueError(f"malformed: {error}") from error
    raise ValueError("malformed: unknown kind")


def request(run: bytes, receiver: int, sender: int, slot: int) -> bytes:
    """A topic that matches no frame. Subscribing to it asks `sender` to resend from `slot` on."""
    return _REQUEST.pack(run, receiver, _ASKING, sender, slot)


def wanted_by(subscription: bytes, run: bytes, sender: int) -> tuple[int, int] | None:
    """The receiver and first slot that a new subscription asks `sender` to resend, if any."""
    if not subscription.startswith(run):
        return None
    if len(subscription) == _TOPIC.size:
        return _TOPIC.unpack(subscription)[1], 0
    if len(subscription) == _REQUEST.size:
        _, receiver, kind, asked, slot = _REQUEST.unpack(subscription)
        if kind == _ASKING and asked == sender:
            return receiver, slot
    return None
