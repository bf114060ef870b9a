"""The files of a run's folder."""

import dataclasses
import json
import logging
import math
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rootmesh.control.result import Result
from rootmesh.errors import RunError
from rootmesh.launch.folders import OUTPUTS, STATE, is_finished
from rootmesh.storage.files import make_folder, replacing

FORMAT = 1
REPORT = "report.html"

_NOT_IN_JSON = ("names", "estimates", "truncations", "trace", "links", "positions", "model")


class UnsavedError(RunError):
    """The work is done, but its folder could not be written."""

    result: Result | None = None


def save(result: Result, folder: Path) -> None:
    save_numbers(result, folder)
    save_report(result, folder)


def save_numbers(result: Result, folder: Path) -> None:
    try:
        _write_numbers(result, folder)
    except OSError as error:

        def write_all(spare: Path) -> None:
            _write_numbers(result, spare)
            save_report(result, spare)

        failure = save_elsewhere(write_all, folder, error)
        failure.result = result
        raise failure from error


def save_elsewhere(write: Callable[[Path], None], folder: Path, error: OSError) -> UnsavedError:
    """Try a temporary folder, which is often on another disk, and give the error to raise."""
    message = f"Cannot write the results in {folder}: {error.strerror or error}."
    with suppress(OSError):
        spare = Path(tempfile.mkdtemp(prefix="rootmesh-"))
        try:
            write(spare)
            message += f" They are in {spare} instead."
        except OSError:
            shutil.rmtree(spare)
    if (folder / STATE).is_dir():
        message += f" Once {folder} can be written, --resume finishes the run there."
    return UnsavedError(message)


def _write_numbers(result: Result, folder: Path) -> None:
    if is_finished(folder):
        raise FileExistsError("another run has finished there")
    make_folder(folder)
    _clear(folder)
    try:
        _write_files(result, folder)
    except OSError:
        with suppress(OSError):
            _clear(folder)
        raise


def _clear(folder: Path) -> None:
    """Remove what a stopped run or a failed attempt wrote, so that no two results are mixed."""
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)


def _write_files(result: Result, folder: Path) -> None:
    """result.json comes last, so a folder that has it has all the numbers on the disk."""
    with replacing(folder / "agents.npz") as file:
        names = np.array(list(result.names))
        np.savez(file, names=names, estimates=result.estimates, truncations=result.truncations)
    with replacing(folder / "trace.csv") as file:
        rows = np.column_stack(list(result.trace.values()))
        np.savetxt(file, rows, "%.15g", ",", header=",".join(result.trace), comments="")
    if result.model is not None:
        result.model.save(folder)
    kept = (field.name for field in dataclasses.fields(result) if field.name not in _NOT_IN_JSON)
    fields = {"format": FORMAT} | {name: getattr(result, name) for name in kept}
    with replacing(folder / "result.json") as file:
        file.write(json.dumps(plain(fields), indent=2, allow_nan=False).encode() + b"\n")


def save_report(result: Result, folder: Path) -> None:
    try:
        from rootmesh.report.run_page import report

        with replacing(folder / REPORT) as file:
            file.write(report(result).encode(errors="backslashreplace"))
    except Exception as error:
        logging.getLogger("rootmesh").warning("%s could not be made: %r", REPORT, error)


def plain(value: Any) -> Any:
    """Values that JSON can hold, with null for numbers that are not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
