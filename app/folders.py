"""Choosing a run's folder, so that no run overwrites another's results."""

import fcntl
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rootmesh.core.errors import InputError

RUNS = Path("runs")
OUTPUTS = ("result.json", "agents.npz", "trace.csv", "report.html", "model.npz", "comparison.csv")
STATE = "state"
"""The subfolder for checkpoints."""


@contextmanager
def claim(out: str | Path | None, label: str, continuing: bool = False) -> Iterator[Path]:
    """Hold `out`, or a new folder under runs/, for one run. It is removed again if left empty."""
    try:
        folder = _new_folder(label) if out is None else Path(out)
        made = out is None or not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"Cannot make the folder {error.filename}: {error.strerror}.") from error
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another run is using {folder}. Choose another --out.") from None
        if not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write in {folder}. Choose another --out.")
        if not continuing and any((folder / name).exists() for name in (*OUTPUTS, STATE)):
            raise InputError(
                f"{folder} already holds a run. Choose another --out, or add --resume to go on "
                "with a run that was stopped."
            )
        try:
            yield folder
        finally:
            with suppress(OSError):
                if made:
                    folder.rmdir()
    finally:
        os.close(lock)


def _new_folder(label: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    stem = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        folder = RUNS / (stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
