"""What a node keeps on disk: its agent's name, and its block as of the last two barriers."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from rootmesh.core.block import Position
from rootmesh.core.orders import Record
from rootmesh.core.packing import pack, unpack
from rootmesh.transport.effects import Store

FORMAT = 1
_AGENT = "agent"
_SHELVES = ("block-0", "block-1")
FILES = (_AGENT, *_SHELVES)


class _Saved(Struct):
    format: int
    run: bytes
    seat: int
    position: Position
    block: Record


class Memory:
    """Unreadable files count as missing, since a node can always rejoin without its state."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.agent = files.get(_AGENT, b"").decode(errors="replace").removesuffix("\n") or None
        self._saved: list[_Saved] = []
        for name in _SHELVES:
            with suppress(ValueError):
                saved = unpack(files.get(name, b""), _Saved)
                if saved.format == FORMAT:
                    self._saved.append(saved)

    def remember(self, agent: str) -> Store:
        self.agent = agent
        return Store(_AGENT, f"{agent}\n".encode())

    def positions(self, run: bytes, seat: int) -> list[Position]:
        return [saved.position for saved in self._saved if (saved.run, saved.seat) == (run, seat)]

    def take(self, run: bytes, seat: int, epoch: int, slot: int) -> Record | None:
        """The block as saved in `slot`, for its first epoch. The rest is of no more use."""
        fitting = [
            saved
            for saved in self._saved
            if (saved.run, saved.seat, saved.position.slot) == (run, seat, slot)
            and saved.position.epoch <= epoch
        ]
        self._saved = []
        return max(fitting, key=lambda saved: saved.position.epoch).block if fitting else None


def shelve(shelf: int, run: bytes, seat: int, position: Position, block: Record) -> Store:
    return Store(_SHELVES[shelf], pack(_Saved(FORMAT, run, seat, position, block)))


def clear_shelves() -> list[Store]:
    return [Store(name, None) for name in _SHELVES]
