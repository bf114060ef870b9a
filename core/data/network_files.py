"""Reading `network.file`, be it a path or a Python object."""

from pathlib import Path

import numpy as np

from rootmesh.core import limits
from rootmesh.core.errors import InputError
from rootmesh.topologies.arrays import Floats


def located(source: object, folder: str) -> object:
    """A path resolved against the scenario's folder and checked; any other object as it is."""
    if not isinstance(source, str | Path):
        return source
    path = Path(folder) / Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"network.file: there is no file {path}. Paths are relative to the scenario."
        )
    if path.stat().st_size > limits.FILE_BYTES:
        raise InputError(f"{path} is over the limit of {limits.FILE_BYTES // 1024**3} GB a file.")
    return path


def read_matrices(source: object) -> Floats:
    """An array of shape (period, N, N)."""
    where = source if isinstance(source, Path) else "network.file"
    try:
        if isinstance(source, Path):
            matrices = np.lib.format.open_memmap(source, mode="r")
        else:
            matrices = np.asarray(source.toarray() if hasattr(source, "toarray") else source)
    except (ValueError, OSError) as error:
        raise InputError(
            f"{where} is not an array of numbers as numpy.save writes it ({error})."
        ) from error
    if matrices.dtype.kind not in "biuf":
        raise InputError(f"{where} must hold real numbers, and it holds {matrices.dtype}.")
    shape = matrices.shape
    if len(shape) not in (2, 3) or shape[-1] != shape[-2] or not matrices.size:
        raise InputError(f"{where} has shape {shape}, and must have (period, N, N) or (N, N).")
    return np.asarray(matrices).reshape(-1, *shape[-2:])
