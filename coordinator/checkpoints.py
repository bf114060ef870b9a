"""The coordinator's checkpoints, and which one to go on from.

The latest is written before every window, and suits nodes that have stayed up. Two generations
are written at the barriers where the nodes save their blocks, and suit nodes that start from disk.
"""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from rootmesh.agents.block import Position
from rootmesh.control.progress import Progress
from rootmesh.errors import InputError
from rootmesh.scenarios.in_force import comparable
from rootmesh.schema.scenario import Scenario
from rootmesh.storage import checkpoint_format
from rootmesh.storage.packing import pack, unpack
from rootmesh.topologies.names import Numbered
from rootmesh.transport.effects import Store
from rootmesh.transport.messages import Hello

_LATEST = "checkpoint"
_GENERATIONS = ("checkpoint-0", "checkpoint-1")
FILES = (_LATEST, *_GENERATIONS)


class Charter(Struct, frozen=True, rename={"ranks": "seats"}):
    """What stays the same throughout a run."""

    run: bytes
    ranks: int
    settings: dict[str, str]
    origin: str
    """The command that began it, in a form that only that command needs to know again."""


class Tallies(Struct):
    """Missed deadlines and dropped messages: the coordinator's own, and each node process's."""

    missed: int = 0
    dropped: int = 0
    by_node: dict[str, tuple[int, int]] = {}

    def totals(self) -> tuple[int, int]:
        missed, dropped = zip((self.missed, self.dropped), *self.by_node.values(), strict=True)
        return sum(missed), sum(dropped)


class _Checkpoint(Struct):
    serial: int
    charter: Charter
    tallies: Tallies
    progress: bytes


class _StoredCheckpoint(_Checkpoint):
    def __post_init__(self) -> None:
        unpack(self.progress, Progress)  # Format 1 has no checksum to vouch for it.


@dataclass(frozen=True)
class Restart:
    progress: Progress
    positions: dict[int, Position]
    exact: bool
    """Whether every rank that was present goes on from where it was."""


def run_settings(scenario: Scenario, names: Sequence[str]) -> dict[str, str]:
    """What must be the same for a run to be continued."""
    agents = str(len(names))
    if not isinstance(names, Numbered):
        # Format 1 kept accents decomposed, as a Mac spells them, so both checksums are given.
        spellings = ([unicodedata.normalize(form, n) for n in names] for form in ("NFC", "NFD"))
        checksums = dict.fromkeys(f"{zlib.crc32(pack(spelled)):08x}" for spelled in spellings)
        agents += f" (names {' or '.join(checksums)})"
    return comparable(scenario) | {"network.agents": agents}


def difference(one: Mapping[str, str], other: Mapping[str, str]) -> tuple[str, str, str] | None:
    """The first key that differs, with its two values."""
    for key in sorted(one.keys() | other.keys(), key=lambda key: (key != "problem.kind", key)):
        if one.get(key) != other.get(key) and not _checksums(one, key) & _checksums(other, key):
            return key, one.get(key, "unset")[:200], other.get(key, "unset")[:200]
    return None


def _checksums(settings: Mapping[str, str], key: str) -> set[str]:
    names = settings.get(key, "").partition("(names ")[2] if key == "network.agents" else ""
    return set(names.rstrip(")").split(" or ")) - {""}


class Checkpoints:
    def __init__(self, charter: Charter) -> None:
        self.charter = charter
        self.tallies = Tallies()
        self._kept: dict[str, _Checkpoint] = {}
        self._serial = 0
        self.written = False
        """Whether this process has added to them."""
        self._generation: Literal[0, 1] = 1

    @staticmethod
    def read(files: Mapping[str, bytes]) -> "Checkpoints":
        """Files that are damaged or of another run are passed over, as long as one is sound."""
        kept = _sound(files)
        newest = max(kept.values(), key=lambda checkpoint: checkpoint.serial)
        checkpoints = Checkpoints(newest.charter)
        checkpoints.tallies, checkpoints._serial = newest.tallies, newest.serial
        checkpoints._kept = kept
        first, second = (kept[name].serial if name in kept else 0 for name in _GENERATIONS)
        checkpoints._generation = 0 if first > second else 1
        return checkpoints

    @property
    def any(self) -> bool:
        return bool(self._kept)

    def newest(self) -> Progress | None:
        if not self._kept:
            return None
        checkpoint = max(self._kept.values(), key=lambda checkpoint: checkpoint.serial)
        progress: Progress = unpack(checkpoint.progress, Progress)
        return progress

    def write_latest(self, progress: Progress) -> Store:
        return Store(_LATEST, self._write(_LATEST, progress), durable=False)

    def write_generation(self, progress: Progress) -> tuple[Literal[0, 1], Store]:
        self._generation = 1 if self._generation == 0 else 0
        name = _GENERATIONS[self._generation]
        return self._generation, Store(name, self._write(name, progress))

    def _write(self, name: str, progress: Progress) -> bytes:
        self._serial += 1
        self.written = True
        self._kept[name] = _Checkpoint(self._serial, self.charter, self.tallies, pack(progress))
        return checkpoint_format.encode(self._kept[name])

    def choose(self, hellos: Mapping[int, Hello]) -> Restart:
        """The checkpoint that the most ranks can go on from, and of those the newest."""
        options = []
        for name, checkpoint in self._kept.items():
            progress = unpack(checkpoint.progress, Progress)
            positions = {rank: _position(hello, progress) for rank, hello in hellos.items()}
            going_on = {rank for rank, at in positions.items() if progress.continued_by(at)}
            needed = set(range(self.charter.ranks)) - set(progress.membership.lost_ranks)
            restart = Restart(progress, positions, needed <= going_on)
            options.append(((len(going_on), checkpoint.serial), name, restart))
        _, name, restart = max(options, key=lambda option: option[0])
        if not any(hello.position.epoch for hello in hellos.values()):
            self.tallies = self._kept[name].tallies  # What went wrong after it is undone.
        self.tallies.missed += not restart.exact
        if name in _GENERATIONS:  # The next barrier must not overwrite the one that is in use.
            self._generation = 0 if name == _GENERATIONS[0] else 1
        return restart


def _sound(files: Mapping[str, bytes]) -> dict[str, _Checkpoint]:
    refusal = "The run cannot be continued: its"
    if not files:
        raise InputError(f"{refusal} checkpoint is missing.")
    kept = checkpoint_format.decode_sound(files, _StoredCheckpoint, refusal)
    (run, most), *others = Counter(c.charter.run for c in kept.values()).most_common()
    if others and others[0][1] == most:
        raise InputError(f"{refusal} checkpoints are of different runs ({', '.join(kept)}).")
    return {name: c for name, c in kept.items() if c.charter.run == run}


def _position(hello: Hello, progress: Progress) -> Position:
    """A saved block suits only its own barrier, as it has no packets to resend."""
    barrier = Position(progress.membership.epoch, progress.slot)
    return barrier if barrier in hello.saved else hello.position
