"""Reading `network.file`, be it a path or a Python object."""

from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from rootmesh.core.errors import InputError
from rootmesh.topologies.arrays import Floats
from rootmesh.topologies.layout import Layout


def located(source: object, folder: str) -> object:
    """A path resolved against the scenario's folder and checked; any other object as it is."""
    if not isinstance(source, str | Path):
        return source
    path = Path(folder) / Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"network.file: there is no file {path}. Paths are relative to the scenario."
        )
    return path


def read_layout(kind: str, source: object, known_names: Sequence[str]) -> tuple[Layout, list[str]]:
    """The agents and links of a graph, positions, links or contacts, and notes on the file."""
    # NetworkX and pandas are slow to import, and generated networks need neither.
    if kind == "graph":
        from rootmesh.core.data.network_graphs import read_graph

        if graph := read_graph(source, known_names):
            if not graph.names:
                raise InputError("network.file holds a graph without nodes.")
            return graph, []
    from rootmesh.core.data import network_rows

    readers = {
        "graph": network_rows.read_edges,
        "positions": network_rows.read_positions,
        "links": network_rows.read_links,
        "contacts": network_rows.read_contacts,
    }
    notes: list[str] = []
    return readers[kind](source, notes), notes


def read_matrices(source: object) -> Floats:
    """An array of shape (period, N, N)."""
    where = source if isinstance(source, Path) else "network.file"
    try:
        if isinstance(source, Path):
            matrices = np.asarray(np.lib.format.open_memmap(source, mode="r"))
        else:
            matrices = np.asarray(source.toarray() if hasattr(source, "toarray") else source)
    except (ValueError, OSError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{where} is not an array of numbers as numpy.save writes it ({error})."
        ) from error
    if matrices.dtype.kind not in "biuf":
        raise InputError(f"{where} must hold real numbers, and it holds {matrices.dtype}.")
    shape = matrices.shape
    if len(shape) not in (2, 3) or shape[-1] != shape[-2] or not matrices.size:
        raise InputError(f"{where} has shape {shape}, and must have (period, N, N) or (N, N).")
    return matrices.reshape(-1, *shape[-2:])
