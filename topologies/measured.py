"""Networks of links whose delivery probabilities were measured."""

import numpy as np

from rootmesh.arrays import Floats, Ints
from rootmesh.topologies.entries import positions_in
from rootmesh.topologies.layout import Layout
from rootmesh.topologies.metropolis import metropolis
from rootmesh.topologies.schedule import Schedule


def measured_schedule(layout: Layout, min_delivery: float) -> Schedule:
    """Metropolis weights on the links that reach `min_delivery` both ways, with their rates."""
    agents = len(layout.names)
    keys, delivery = _two_way_links(layout, min_delivery)
    return Schedule(metropolis(agents, (keys % agents, keys // agents)), delivery)


def ever_linked(layout: Layout) -> list[str]:
    """The agents with a two-way link of any quality. No `min_delivery` would connect the rest."""
    keys, _ = _two_way_links(layout, 0.0)
    return [layout.names[agent] for agent in np.unique(keys // len(layout.names)).tolist()]


def _two_way_links(layout: Layout, min_delivery: float) -> tuple[Ints, Floats]:
    """Ascending keys and delivery rates. A link that was measured twice gets the mean."""
    agents = len(layout.names)
    keys, link = np.unique(layout.receivers * agents + layout.senders, return_inverse=True)
    delivery = np.bincount(link, layout.values) / np.bincount(link)
    good = (delivery >= min_delivery) & (delivery > 0) & (keys // agents != keys % agents)
    keys, delivery = keys[good], delivery[good]
    two_way = positions_in(keys, keys % agents * agents + keys // agents) >= 0
    return keys[two_way], delivery[two_way]
