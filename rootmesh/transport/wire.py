"""The frames between the coordinator and a node. Decoding raises only ValueError."""

from rootmesh.storage.packing import pack, unpack
from rootmesh.transport.messages import FromCoordinator, FromNode, Message

VERSION = 3
LARGEST_FRAME = 2**31 - 1
_MAGIC = b"RM"
PREAMBLE = _MAGIC + VERSION.to_bytes(2)
"""It keeps this form in every version. Sent alone, it tells another version which this one is."""


class OtherVersionError(ValueError):
    def __init__(self, version: int) -> None:
        super().__init__(f"protocol version {version}")
        self.version = version


def encode(message: Message) -> bytes:
    return PREAMBLE + pack(message)


def decode_from_node(frame: bytes) -> FromNode:
    message: FromNode = unpack(_body(frame), FromNode)
    return message


def decode_from_coordinator(frame: bytes) -> FromCoordinator:
    message: FromCoordinator = unpack(_body(frame), FromCoordinator)
    return message


def _body(frame: bytes) -> memoryview:
    if frame.startswith(PREAMBLE):
        return memoryview(frame)[len(PREAMBLE) :]
    if frame.startswith(_MAGIC) and len(frame) >= len(PREAMBLE):
        raise OtherVersionError(int.from_bytes(frame[len(_MAGIC) : len(PREAMBLE)]))
    raise ValueError("malformed: not a rootmesh frame")
