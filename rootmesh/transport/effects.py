"""The actions that both daemons' state machines ask of their shells, and the state folder."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rootmesh.errors import InputError
from rootmesh.storage.files import make_folder, replacing


@dataclass(slots=True)
class Say:
    text: str


@dataclass(slots=True)
class Store:
    """Replace a file of the state folder, or delete it if there is no content."""

    name: str
    content: bytes | None
    durable: bool = True


def read_stored(folder: Path | None, names: Iterable[str]) -> dict[str, bytes]:
    """Those of the files that exist."""
    found: dict[str, bytes] = {}
    if folder is None:
        return found
    for name in names:
        try:
            with suppress(FileNotFoundError):
                found[name] = (folder / name).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {folder / name}: {error.strerror}.") from error
    return found


class StateFolder:
    """A full disk costs the checkpoints, not the run."""

    def __init__(self, path: Path | None, say: Callable[[str], None]) -> None:
        self._path, self._say = path, say
        self._warned = False

    def store(self, action: Store) -> None:
        if self._path is None:
            return
        try:
            if action.content is None:
                (self._path / action.name).unlink(missing_ok=True)
                with suppress(OSError):
                    self._path.rmdir()
                return
            if not self._path.is_dir():
                make_folder(self._path)
            with replacing(self._path / action.name, action.durable) as file:
                file.write(action.content)
        except OSError as error:
            if not self._warned:
                self._say(f"Cannot keep checkpoints in {self._path}: {error.strerror}.")
            self._warned = True
