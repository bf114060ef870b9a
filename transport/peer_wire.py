"""The frames between neighbours: a topic, a byte for the kind, and a msgpack array.

Topics have a fixed length, because ZeroMQ matches them by prefix. Decoding raises only ValueError.
"""

import struct
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from rootmesh.core.orders import Parcel
from rootmesh.topologies.arrays import Floats
from rootmesh.transport.messages import RUN_BYTES, Whole

EVERYONE = 0xFFFFFFFF
_TOPIC = struct.Struct(f">{RUN_BYTES}sI")
_REQUEST = struct.Struct(f">{RUN_BYTES}sIcIQ")
_PARCEL, _RESENT, _PULSE, _ASKING = b"P", b"R", b"H", b"?"
_FLOAT = np.dtype("<f8")
_pack = msgspec.msgpack.encode


class Pulse(NamedTuple):
    """A node's heartbeat to its subscribers."""

    seat: Whole
    epoch: Whole
    slot: Whole
    """The last slot whose parcels it has sent."""
    busy: bool
    """It is inside a long call, and cannot resend anything yet."""
    finished: bool


_Level = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_read_parcel = msgspec.msgpack.Decoder(
    tuple[Whole, Whole, Whole, Whole, _Level | None, Whole, bytes]
).decode
_read_pulse = msgspec.msgpack.Decoder(Pulse).decode


def topic(run: bytes, receiver: int) -> bytes:
    return _TOPIC.pack(run, receiver)


def encode_parcel(run: bytes, receiver: int, parcel: Parcel) -> bytes:
    """Rows that are not finite are left out, since the receiver would drop the whole parcel."""
    rows = parcel.rows.astype(_FLOAT, copy=False)
    floats = rows.tobytes()
    header = (parcel.seat, parcel.epoch, parcel.slot, parcel.phase, parcel.level, rows.shape[1])
    body = _pack((*header, floats if _finite(floats) else b""))
    return b"".join((_TOPIC.pack(run, receiver), _PARCEL, body))


def _finite(floats: bytes) -> bool:
    # Only a float whose last byte is one of these can be infinite, so NumPy is seldom needed.
    signs = floats[7::8]
    if 0x7F not in signs and 0xFF not in signs:
        return True
    return bool(np.isfinite(np.frombuffer(floats, _FLOAT)).all())


def encode_pulse(run: bytes, pulse: Pulse) -> bytes:
    return b"".join((_TOPIC.pack(run, EVERYONE), _PULSE, _pack(pulse)))


def as_resent(frame: bytes) -> bytes:
    """A parcel's frame, marked so that a receiver which has it already takes no offence."""
    return b"".join((frame[: _TOPIC.size], _RESENT, memoryview(frame)[_TOPIC.size + 1 :]))


def is_resent(frame: bytes) -> bool:
    return frame.startswith(_RESENT, _TOPIC.size)


def decode(frame: bytes) -> Parcel | Pulse:
    kind, body = frame[_TOPIC.size : _TOPIC.size + 1], memoryview(frame)[_TOPIC.size + 1 :]
    try:
        if kind in (_PARCEL, _RESENT):
            seat, epoch, slot, phase, level, width, floats = _read_parcel(body)
            if not width or len(floats) % (8 * width) or not _finite(floats):
                raise ValueError("malformed: not whole rows of finite numbers")
            rows: Floats = np.ndarray((len(floats) // (8 * width), width), _FLOAT, floats)
            return Parcel(seat, epoch, slot, phase, level, rows)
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
