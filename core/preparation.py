"""From a scenario to a conductor that is ready to run it."""

from collections.abc import Callable
from dataclasses import replace

from rootmesh.core import catalogue
from rootmesh.core.conductor import Conductor, share_out
from rootmesh.core.data.holdings import agent_names, agents_without_rows
from rootmesh.core.faults import crashes, link_troubles
from rootmesh.core.network import Network, build_network
from rootmesh.core.scenario import Scenario
from rootmesh.topologies.names import ordered


def network_of(scenario: Scenario) -> Network:
    """The scenario's agents and schedule. All that can be refused without the agents' data is."""
    catalogue.algorithm_class(scenario)
    named, empty = agent_names(scenario), set[str]()
    if named and scenario.network.file is not None and scenario.network.kind != "matrices":
        # Matched by name, an agent without a single usable row is not in the data.
        empty = set(agents_without_rows(scenario))
        named = [name for name in named if name not in empty]
    network = build_network(scenario, named)
    if empty:
        network = replace(network, left_out=ordered({*network.left_out, *empty}))
    link_troubles(scenario, network.names)
    crashes(scenario, network.names)
    return network


def conductor_of(scenario: Scenario, clock: Callable[[], float]) -> Conductor:
    """A conductor with all agents in one seat."""
    network = network_of(scenario)
    return Conductor(scenario, network, share_out(len(network.names), 1), clock)
