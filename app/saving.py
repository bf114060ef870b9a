"""The files of a run's folder."""

import dataclasses
import json
import logging
import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rootmesh.core.files import replacing
from rootmesh.core.result import Result

FORMAT = 1
REPORT = "report.html"

_NOT_IN_JSON = ("names", "estimates", "truncations", "trace", "links", "positions", "model")


def save(result: Result, folder: Path) -> None:
    save_numbers(result, folder)
    save_report(result, folder)


def save_numbers(result: Result, folder: Path) -> None:
    """result.json comes last, so a folder that has it has all the numbers."""
    (folder / REPORT).unlink(missing_ok=True)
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
    with replacing(folder / "result.json", durable=True) as file:
        file.write(json.dumps(plain(fields), indent=2, allow_nan=False).encode() + b"\n")


def save_report(result: Result, folder: Path) -> None:
    try:
        from rootmesh.report.run_page import report

        with replacing(folder / REPORT) as file:
            file.write(report(result).encode())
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
