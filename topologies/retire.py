"""Doubly stochastic weights that do without absent agents and retired links."""

import numpy as np

from rootmesh.arrays import Ints
from rootmesh.topologies.bypass import rerouted
from rootmesh.topologies.connectivity import components
from rootmesh.topologies.entries import Entries, assemble, split
from rootmesh.topologies.weights import Weights


def without(weights: Weights, absent: Ints, retired: Ints) -> Weights:
    """The same phases with no link at the `absent` agents and no weight on the `retired` keys.

    A retired link stays, with weight 0, wherever it would have been used, so that its recovery
    is heard. In a symmetric phase so does its opposite. The result has a link table of its own.
    """
    if not len(absent) and not len(retired):
        return weights
    gone = np.zeros(weights.agents, dtype=bool)
    gone[absent] = True
    keys = weights.keys()
    entries = Entries.of(weights)
    reverses = entries.reverses()
    orphaned = gone[weights.senders] | gone[weights.receivers]
    cut = np.isin(keys, retired) & ~orphaned
    dropped, silent = orphaned[entries.links], cut[entries.links]

    # In a symmetric phase, weight taken off both directions falls to the two diagonals.
    remaining = np.where(silent | (silent[reverses] & (reverses >= 0)), 0.0, entries.weights)
    kept = ~dropped
    phases = split(
        entries.phases[kept], len(weights.phases), keys[entries.links[kept]], remaining[kept]
    )

    touched = np.zeros(len(phases), dtype=bool)
    touched[entries.phases[dropped | silent]] = True
    if directed := np.flatnonzero(touched & ~entries.symmetric_phases(reverses)).tolist():
        ends = weights.senders[~cut], weights.receivers[~cut]
        sides = components(weights.agents, *ends, directed=False)
        for index in directed:
            phase = weights.phases[index]
            phases[index] = rerouted((keys[phase.links], phase.weights), gone, retired, sides)
    return assemble(weights.agents, phases)
