"""Doubly stochastic weights on the links of a strongly connected directed graph."""

import numpy as np

from rootmesh.arrays import Floats, Ints
from rootmesh.topologies.connectivity import adjacency
from rootmesh.topologies.entries import assemble, distinct
from rootmesh.topologies.metropolis import metropolis
from rootmesh.topologies.weights import Weights

_SCALING_ROUNDS = 30


def balanced(agents: int, senders: Ints, receivers: Ints) -> Weights:
    """Positive weights on just these links: Metropolis weights if each has its opposite.

    Sinkhorn's scaling comes close to a balance, but can take ages to finish and starves some
    links on the way. So it stops early, and what is left is sent along shortest paths.
    """
    keys = distinct((receivers * agents + senders)[senders != receivers])
    receivers, senders = np.divmod(keys, agents)
    if np.array_equal(keys, np.sort(senders * agents + receivers)):
        return metropolis(agents, (senders, receivers))
    weights = _nearly_balanced(agents, senders, receivers)
    surplus = np.bincount(receivers, weights) - np.bincount(senders, weights)

    # Agents that take in more than they give send it to agent 0, which supplies those that lack.
    others = np.arange(1, agents)
    next_hop, load = _paths_to_root(agents, senders, receivers, surplus.clip(min=0))
    weights[keys.searchsorted(next_hop * agents + others)] += load
    last_hop, load = _paths_to_root(agents, receivers, senders, (-surplus).clip(min=0))
    weights[keys.searchsorted(others * agents + last_hop)] += load

    # Leave every agent at least the self-weight that equal shares would.
    degrees = np.bincount(receivers)
    weights *= (degrees / (1 + degrees) / np.bincount(receivers, weights)).min()
    return assemble(agents, [(keys, weights)])


def _nearly_balanced(agents: int, senders: Ints, receivers: Ints) -> Floats:
    weights, own = np.ones(len(senders)), np.ones(agents)
    for ends in (senders, receivers) * _SCALING_ROUNDS:
        totals = own + np.bincount(ends, weights)
        weights /= totals[ends]
        own /= totals
    # The floor gives a starved link a weight that matters.
    return weights.clip(min=0.1 / int(np.bincount(receivers).max()))


def _paths_to_root(agents: int, starts: Ints, ends: Ints, amounts: Floats) -> tuple[Ints, Floats]:
    """For agents 1, 2, …: the next hop towards agent 0, and the sum of amounts that go that way."""
    from scipy.sparse.csgraph import breadth_first_order

    order, parents = breadth_first_order(adjacency(agents, starts, ends), 0)
    hops, loads = parents.tolist(), amounts.tolist()
    for agent in order[:0:-1].tolist():
        loads[hops[agent]] += loads[agent]
    return np.array(hops[1:], dtype=np.int64), np.array(loads[1:])
