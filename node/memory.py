"""What a node keeps on disk: its agent's name, and its block as of the last two barriers."""

from collections.abc import Mapping

from msgspec import Struct

from rootmesh.agents.block import Position
from rootmesh.arrays import Record
from rootmesh.errors import InputError
from rootmesh.storage import checkpoint_format
from rootmesh.transport.effects import Store

_AGENT = "agent"
GENERATIONS = ("block-0", "block-1")
FILES = (_AGENT, *GENERATIONS)


class _Saved(Struct, rename={"rank": "seat"}):
    run: bytes
    rank: int
    position: Position
    block: Record


class SavedState:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        agent = files.get(_AGENT, b"").decode(errors="surrogateescape")
        self.agent = agent.removesuffix("\n") or None
        self._saved: list[_Saved] = []
        self._unread = {name: files[name] for name in GENERATIONS if name in files}

    def read_blocks(self, hosted: str) -> None:
        """Raises InputError if there are saved blocks and none is sound."""
        if self._unread:
            try:
                whose = f"The node of {hosted} cannot go on: its"
                sound = checkpoint_format.decode_sound(self._unread, _Saved, whose)
            except InputError as error:
                raise InputError(
                    f"{error} Remove those from its state folder, and it starts from the "
                    "network's mean."
                ) from None
            self._saved, self._unread = list(sound.values()), {}

    def remember(self, agent: str) -> Store:
        self.agent = agent
        return Store(_AGENT, f"{agent}\n".encode(errors="surrogateescape"))

    def positions(self, run: bytes, rank: int) -> list[Position]:
        return [saved.position for saved in self._saved if (saved.run, saved.rank) == (run, rank)]

    def take(self, run: bytes, rank: int, epoch: int, slot: int) -> Record | None:
        """The block as saved at `slot`. Only the first epoch after loading may use one."""
        fitting = [
            saved
            for saved in self._saved
            if (saved.run, saved.rank, saved.position.slot) == (run, rank, slot)
            and saved.position.epoch <= epoch
        ]
        self._saved = []
        return max(fitting, key=lambda saved: saved.position.epoch).block if fitting else None


def store_block(generation: int, run: bytes, rank: int, position: Position, block: Record) -> Store:
    try:
        content = checkpoint_format.encode(_Saved(run, rank, position, block))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The algorithm's state cannot be saved, as it is not a dict of arrays: {error}"
        ) from error
    return Store(GENERATIONS[generation], content)
