"""Choosing a run's folder, so that no run overwrites another's results."""

import fcntl
import glob
import itertools
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rootmesh.errors import InputError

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
        try:
            _require_fit(folder, continuing)
            yield folder
            if is_finished(folder):
                shutil.rmtree(folder / STATE, ignore_errors=True)
        finally:
            with suppress(OSError):
                if made:
                    folder.rmdir()
    finally:
        os.close(lock)


def _require_fit(folder: Path, continuing: bool) -> None:
    if is_finished(folder):
        remedy = "There is nothing to resume." if continuing else "Choose another --out."
        raise InputError(f"{folder} already holds a run, which has finished. {remedy}")
    if continuing and not (folder / STATE).is_dir():
        raise InputError(f"{folder} holds no stopped run to resume.")
    if not continuing and any((folder / name).exists() for name in (*OUTPUTS, STATE)):
        resume = ", or add --resume to go on with it" if (folder / STATE).is_dir() else ""
        raise InputError(f"{folder} already holds a run. Choose another --out{resume}.")


def is_finished(folder: Path) -> bool:
    """Whether the folder has the result of a run that was not stopped early."""
    try:
        return bool(json.loads((folder / "result.json").read_bytes())["cause"] != "interrupted")
    except (OSError, ValueError, LookupError, TypeError):
        return False


def was_killed(folder: Path) -> bool:
    """Whether the folder's run ended without the chance to write a result."""
    return (folder / STATE).is_dir() and not (folder / "result.json").exists()


def unfinished(label: str) -> list[Path]:
    """The folders under runs/ with a run of this name that could go on, the latest first."""
    states = RUNS.glob(f"{glob.escape(label)}-*/{STATE}")
    latest_first = sorted(states, key=lambda state: -state.stat().st_mtime)
    folders = (state.parent for state in latest_first)
    return [folder for folder in folders if not is_finished(folder) and not _in_use(folder)]


def _in_use(folder: Path) -> bool:
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(lock)
    return False


def _new_folder(label: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    stem = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        folder = RUNS / (stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
