"""Reading graphs: GraphML, GML, Matrix Market and NetworkX objects."""

import functools
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from rootmesh.core import limits
from rootmesh.core.data.text import plain_suffix, read_bytes
from rootmesh.core.errors import InputError
from rootmesh.topologies.arrays import Floats
from rootmesh.topologies.layout import Layout
from rootmesh.topologies.names import composed

_COORDINATES = ("Longitude", "Latitude"), ("longitude", "latitude"), ("lon", "lat"), ("x", "y")
_FOREIGN_SUFFIXES = ".dot", ".gexf", ".gv", ".json", ".npy", ".npz", ".gpickle"


def read_graph(source: object, known_names: Sequence[str]) -> Layout | None:
    """The graph, or None if the source is to be read as rows of edges.

    Nodes may have both an id and a label. Whichever matches more `known_names` is their name.
    """
    if isinstance(source, nx.Graph):
        return _from_networkx(source, known_names, prefer_labels=False)
    if not isinstance(source, Path):
        return None
    suffix = plain_suffix(source)
    if suffix == ".gml":
        return _from_networkx(_parsed(source, "GML", _gml), known_names, prefer_labels=True)
    if suffix in (".graphml", ".xml"):
        graph = _parsed(source, "GraphML", nx.read_graphml)
        return _from_networkx(graph, known_names, prefer_labels=False)
    if suffix == ".mtx":
        return _from_matrix_market(source)
    if suffix in _FOREIGN_SUFFIXES:
        raise InputError(
            f"{source}: the kind 'graph' reads GraphML, GML, Matrix Market and edge lists, and not "
            f"{suffix} files. Save it as one of those; a .npy of weights has the kind 'matrices'."
        )
    return None


def _parsed(path: Path, form: str, parse: Callable[[io.BytesIO], Any]) -> Any:
    content = read_bytes(path)
    if form == "Matrix Market":  # SciPy's parser crashes on a NUL or an unfinished last line.
        content = content.replace(b"\0", b"\n?") + b"\n"
    try:
        return parse(io.BytesIO(content))
    except Exception as error:  # The parsers let Python's own errors through.
        raise InputError(f"{path} cannot be read as {form}: {error}") from error


def _gml(file: io.BytesIO) -> Any:
    text = file.read().decode("utf-8-sig")
    # Many published files repeat edges without saying so, which NetworkX would refuse.
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    return nx.parse_gml(text, label="id")


def _from_matrix_market(path: Path) -> Layout:
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    rows, columns, entries, *_ = _parsed(path, "Matrix Market", mminfo)
    if rows != columns:
        raise InputError(f"{path} is {rows:,} by {columns:,}, and a graph's matrix is square.")
    if rows > limits.AGENTS or entries > limits.LINKS:
        raise InputError(
            f"{path} has {rows:,} agents and {entries:,} entries. "
            f"The limits are {limits.AGENTS:,} and {limits.LINKS:,}."
        )
    matrix = _parsed(path, "Matrix Market", functools.partial(mmread, spmatrix=False))
    senders, receivers = coo_array(matrix).nonzero()
    names = list(map(str, range(1, rows + 1)))
    return Layout(names, senders.astype(np.int64), receivers.astype(np.int64), directed=True)


def _from_networkx(graph: Any, known_names: Sequence[str], *, prefer_labels: bool) -> Layout:
    ids = [composed(str(node)) for node in graph]
    labels = [composed(str(label).strip()) for _, label in graph.nodes(data="label", default="")]
    usable = [
        names
        for names in ((labels, ids) if prefer_labels else (ids, labels))
        if len(set(names) - {""}) == len(names)
    ]
    if not usable:
        raise InputError("network.file: two nodes of the graph have the same name as text.")
    known = set(known_names)
    names = max(usable, key=lambda names: len(known.intersection(names)))
    number = {node: index for index, node in enumerate(graph)}
    edges = np.array([(number[one], number[other]) for one, other in graph.edges()], dtype=np.int64)
    senders, receivers = edges.reshape(-1, 2).T
    return Layout(names, senders, receivers, graph.is_directed(), positions=_positions(graph))


def _positions(graph: Any) -> Floats | None:
    """Coordinates, if every node has them. They are only drawn, so odd ones are no error."""
    nodes = [attributes for _, attributes in graph.nodes(data=True)]
    offered = [[node.get("pos") for node in nodes]]
    offered += [[(node.get(x), node.get(y)) for node in nodes] for x, y in _COORDINATES]
    for places in offered:
        try:
            positions = np.array(places, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            continue
        if positions.shape == (len(nodes), 2) and np.isfinite(positions).all():
            return positions
    return None
