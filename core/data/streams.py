"""Bytes that are still being written: a growing file, or standard input.

A stream knows its log by content, since a copy has a new inode and a rewritten file keeps its own.
"""

import os
import queue
import sys
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from rootmesh.core.data.sources import STANDARD_INPUT
from rootmesh.core.errors import InputError
from rootmesh.core.orders import Record

_PIECE = 1 << 18
_PIECES_AHEAD = 64
_TAIL = 512


class Stream(ABC):
    origin: str
    closed = False
    catching_up = False
    """Whether it has the start of the log again, but not yet all that was read of it."""
    restarts = 0
    """How often another log has taken the place of the one that was being read."""
    head = b""
    """The first bytes of the log."""
    _tail = b""
    """The last bytes that were read."""
    _offset = 0

    @abstractmethod
    def read(self) -> bytes:
        """Some new bytes, or none."""

    def cut_head(self, lines: int) -> None:
        """Until it is cut, the head holds all that was read."""
        self.head = b"\n".join(self.head.split(b"\n", lines)[:lines])

    def save(self) -> Record:
        place = {"offset": self._offset, "head": self.head, "tail": self._tail}
        return place | {"restarts": self.restarts}

    def restore(self, saved: Record) -> None:
        self._offset, self.head, self._tail = saved["offset"], saved["head"], saved["tail"]
        self.restarts = saved["restarts"]

    def _passed(self, piece: bytes) -> bytes:
        if len(self.head) == self._offset:
            self.head += piece
        self._offset += len(piece)
        self._tail = (self._tail + piece[-_TAIL:])[-_TAIL:]
        return piece

    def _begins_alike(self, start: bytes) -> bool:
        return self.head.startswith(start[: len(self.head)])

    def _restart(self) -> None:
        self._offset, self.head, self._tail = 0, b"", b""
        self.restarts += 1

    def _rewritten(self) -> InputError:
        return InputError(
            f"{self.origin} begins as it did, but its latest rows have changed, so new rows cannot "
            "be told from those already counted. Only append to it, and begin a new run."
        )


class GrowingFile(Stream):
    """It need not exist yet, and may be rotated, or replaced by a copy."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in (".gz", ".bz2", ".xz", ".xlsx", ".parquet"):
            raise InputError(f"{path} cannot be followed. `follow` needs a plain text file.")
        self.origin = str(path)
        self._path, self._inode = path, 0

    def save(self) -> Record:
        return super().save() | {"inode": str(self._inode)}  # It can exceed 64 bits on Windows.

    def restore(self, saved: Record) -> None:
        super().restore(saved)
        self._inode = int(saved["inode"])

    def read(self) -> bytes:
        self.catching_up = False
        try:
            piece = self._continuation(self._path)
            if piece is None:
                piece = self._rest_of_renamed() or self._replacement()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"{self.origin} cannot be read: {error}") from error
        return self._passed(piece)

    def _continuation(self, path: Path) -> bytes | None:
        """The next bytes, if this file has the last ones where they were."""
        # Opening it each time notices a rotated log, and holds no descriptor for each agent.
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(self._offset - len(self._tail))
            if file.read(len(self._tail)) == self._tail:
                self._inode = os.fstat(file.fileno()).st_ino
                return file.read(_PIECE)
        return None

    def _rest_of_renamed(self) -> bytes | None:
        """What was written to a rotated log after the last look at it."""
        with suppress(PermissionError), os.scandir(self._path.resolve().parent) as entries:
            for entry in entries:
                if entry.inode() == self._inode and entry.is_file():
                    return self._continuation(Path(entry))
        return None

    def _replacement(self) -> bytes:
        """The new bytes of a file that does not simply go on."""
        with self._path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            alike = self._begins_alike(file.read(min(size, len(self.head))))
            if alike and size < self._offset:  # A copy that is still being written.
                self.catching_up = size > len(self.head)
                return b""
            file.seek(0)
            content = file.read()
        # Earlier lines may have been corrected or trimmed, which moves the last ones.
        found = content.rfind(self._tail, 0, self._offset)
        if found >= 0 or (found := content.find(self._tail)) >= 0:
            self._offset = found + len(self._tail)
        elif alike:
            raise self._rewritten()
        else:
            self._restart()
        return content[self._offset : self._offset + _PIECE]


class Pipe(Stream):
    """Standard input, or a named pipe. A thread reads it, since not every system can poll one."""

    def __init__(self, path: Path | None) -> None:
        self.origin = "Standard input" if path is None else str(path)
        self._pieces: queue.Queue[bytes | OSError] = queue.Queue(_PIECES_AHEAD)
        self._replayed, self._replay = 0, b""
        threading.Thread(target=self._pump, args=(path,), daemon=True).start()

    def _pump(self, path: Path | None) -> None:
        try:
            source = sys.stdin.fileno() if path is None else path
            with open(source, "rb", buffering=0, closefd=path is not None) as file:
                while piece := file.read(_PIECE):
                    self._pieces.put(piece)
            self._pieces.put(b"")
        except OSError as error:
            self._pieces.put(error)

    def restore(self, saved: Record) -> None:
        super().restore(saved)
        self.catching_up = self._offset > 0

    def read(self) -> bytes:
        pieces = []
        for _ in range(self._pieces.qsize()):
            piece = self._pieces.get()
            if isinstance(piece, OSError):
                raise InputError(f"{self.origin} cannot be read: {piece}") from piece
            self.closed = not piece
            pieces.append(self._beyond_replay(piece) if self.catching_up else piece)
        return self._passed(b"".join(pieces))

    def _beyond_replay(self, piece: bytes) -> bytes:
        """A resumed run may be given the same input from its top again, or another."""
        content, in_head = self._replay + piece, self._replayed < len(self.head)
        self._replayed += len(piece)
        if in_head and not self._begins_alike(content):
            self._restart()
        elif self._replayed < self._offset:
            self._replay = content if self._replayed < len(self.head) else content[-_TAIL:]
            return b""
        else:
            end = len(content) - (self._replayed - self._offset)
            if not content.endswith(self._tail, 0, end):
                raise self._rewritten()
            content = content[end:]
        self.catching_up = False
        return content


def open_stream(source: str | Path) -> Stream:
    if str(source) == STANDARD_INPUT:
        return Pipe(None)
    path = Path(source)
    return Pipe(path) if path.is_fifo() or path.is_char_device() else GrowingFile(path)
