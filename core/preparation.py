"""From a scenario to a conductor that is ready to run it."""

from collections.abc import Callable

from rootmesh.core import catalogue
from rootmesh.core.conductor import Conductor, share_out
from rootmesh.core.data.holdings import agent_names
from rootmesh.core.faults import crashes, link_troubles
from rootmesh.core.network import Network, build_network
from rootmesh.core.scenario import Scenario


def network_of(scenario: Scenario) -> Network:
    """The scenario's agents and schedule. All that can be refused without the agents' data is."""
    catalogue.algorithm_class(scenario)
    network = build_network(scenario, agent_names(scenario))
    link_troubles(scenario, network.names)
    crashes(scenario, network.names)
    return network


def conductor_of(scenario: Scenario, clock: Callable[[], float]) -> Conductor:
    """A conductor with all agents in one seat."""
    network = network_of(scenario)
    return Conductor(scenario, network, share_out(len(network.names), 1), clock)
