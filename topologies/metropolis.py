"""Metropolis weights: a link weighs 1 / (1 + the greater degree of its two ends)."""

import numpy as np

from rootmesh.arrays import Floats, Ints
from rootmesh.topologies.entries import assemble, distinct, split
from rootmesh.topologies.weights import Phase, Weights

Edges = tuple[Ints, Ints]
"""The two ends of each edge. Repeats and self-loops do no harm."""


def metropolis(agents: int, edges: Edges) -> Weights:
    """The one matrix of an undirected graph."""
    keys = distinct(_both_ways(agents, edges))
    receivers = keys // agents
    senders = keys - receivers * agents
    degrees = np.bincount(receivers, minlength=agents)
    weights = 1 / (1 + np.maximum(degrees[senders], degrees[receivers]))
    return Weights(agents, senders, receivers, [Phase(np.arange(len(keys)), weights)])


def metropolis_over_time(agents: int, edges: Edges, moments: Floats) -> Weights:
    """A matrix for each moment that has an edge, in the order of the moments."""
    keys = _both_ways(agents, edges)
    if not len(keys):
        return metropolis(agents, edges)
    _, phases = np.unique(np.tile(moments[edges[0] != edges[1]], 2), return_inverse=True)
    table, links = np.unique(keys, return_inverse=True)
    phases, links = np.divmod(distinct(phases * len(table) + links), len(table))
    keys = table[links]
    receivers, senders = phases * agents + keys // agents, phases * agents + keys % agents
    active, degrees = np.unique(receivers, return_counts=True)
    greater = np.maximum(
        degrees[active.searchsorted(senders)], degrees[active.searchsorted(receivers)]
    )
    return assemble(agents, split(phases, int(phases[-1]) + 1, keys, 1 / (1 + greater)))


def _both_ways(agents: int, edges: Edges) -> Ints:
    proper = edges[0] != edges[1]
    one, other = edges[0][proper], edges[1][proper]
    return np.concatenate([one * agents + other, other * agents + one])
