"""msgpack for structs and NumPy arrays, as sockets and checkpoints carry them."""

import struct
from typing import Any

import msgpack
import msgspec
import numpy as np

from rootmesh.core.tagged import tagged_fields

_ARRAY = 1
_DTYPES = (np.dtype("<f8"), np.dtype("<i8"), np.dtype("?"))
_CODES = {"f": 0, "i": 1, "u": 1, "b": 2}
_MOST_AXES = 4
_HEADERS = [struct.Struct(f"<BB{axes}I") for axes in range(_MOST_AXES + 1)]
_MALFORMED = (
    msgspec.DecodeError,
    msgpack.UnpackException,
    struct.error,
    TypeError,
    IndexError,
    RecursionError,
)
_skim = msgspec.msgpack.Decoder(msgspec.Raw).decode


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, default=_plain)
    return packed


def unpack(packed: bytes | memoryview, shape: Any) -> Any:
    """Decode to the type `shape`, or raise ValueError."""
    try:
        # msgpack allocates whatever lengths the bytes claim, so first see that they are true.
        _skim(packed)
        return msgspec.convert(msgpack.unpackb(packed, ext_hook=_array), shape)
    except _MALFORMED as error:
        raise ValueError(f"malformed: {error}") from error


def _plain(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        return tagged_fields(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        code = _CODES[value.dtype.kind]
        header = _HEADERS[value.ndim].pack(code, value.ndim, *value.shape)
        return msgpack.ExtType(_ARRAY, header + np.asarray(value, _DTYPES[code]).tobytes())
    raise TypeError(f"cannot pack {type(value).__name__}")


def _array(code: int, body: bytes) -> object:
    if code != _ARRAY:
        raise ValueError("malformed: not an array")
    header = _HEADERS[body[1]]
    element, _, *shape = header.unpack_from(body)
    # The copy is aligned and writable, which the received bytes are not.
    return np.frombuffer(body, _DTYPES[element], offset=header.size).reshape(shape).copy()
