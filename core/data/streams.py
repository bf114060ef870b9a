"""Bytes that are still being written: a growing file, or standard input."""

import os
import queue
import sys
import threading
from pathlib import Path

from rootmesh.core.data.sources import STANDARD_INPUT
from rootmesh.core.errors import InputError

_PIECE = 1 << 18
_PIECES_AHEAD = 64


class GrowingFile:
    """It need not exist yet, and is read from the top again if it is replaced or cut short."""

    closed = False

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in (".gz", ".bz2", ".xz", ".xlsx", ".parquet"):
            raise InputError(f"{path} cannot be followed. `follow` needs a plain text file.")
        self.origin = str(path)
        self.restarts = 0
        self._path, self._offset, self._identity = path, 0, 0

    def read(self) -> bytes:
        """Some new bytes, or none."""
        try:
            # Opening it each time notices a rotated log, and holds no descriptor for each agent.
            with self._path.open("rb") as file:
                status = os.fstat(file.fileno())
                replaced = status.st_ino != self._identity or status.st_size < self._offset
                if self._offset and replaced:
                    self._offset = 0
                    self.restarts += 1
                self._identity = status.st_ino
                file.seek(self._offset)
                piece = file.read(_PIECE)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"{self.origin} cannot be read: {error}") from error
        self._offset += len(piece)
        return piece


class Pipe:
    """Standard input, or a named pipe. A thread reads it, since not every system can poll one."""

    restarts = 0

    def __init__(self, path: Path | None) -> None:
        self.origin = "Standard input" if path is None else str(path)
        self.closed = False
        self._pieces: queue.Queue[bytes | OSError] = queue.Queue(_PIECES_AHEAD)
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

    def read(self) -> bytes:
        """Some new bytes, or none."""
        pieces = []
        for _ in range(self._pieces.qsize()):
            piece = self._pieces.get()
            if isinstance(piece, OSError):
                raise InputError(f"{self.origin} cannot be read: {piece}") from piece
            self.closed = not piece
            pieces.append(piece)
        return b"".join(pieces)


def open_stream(source: str | Path) -> GrowingFile | Pipe:
    if str(source) == STANDARD_INPUT:
        return Pipe(None)
    path = Path(source)
    return Pipe(path) if path.is_fifo() or path.is_char_device() else GrowingFile(path)
