"""From a scenario to a conductor that is ready to run it."""

from collections.abc import Callable
from dataclasses import replace

from rootmesh import catalogue
from rootmesh.agents.faults import crashes, link_troubles
from rootmesh.control.conductor import Conductor, share_out
from rootmesh.data.local_rows import find_agents
from rootmesh.data.networks.network import Network, build_network
from rootmesh.problems.regression.keys import targets_of
from rootmesh.schema.scenario import Scenario
from rootmesh.topologies.names import ordered


def network_of(scenario: Scenario, *, keep_rows: bool = False) -> Network:
    """The scenario's agents and schedule. All that can be refused without the agents' data is."""
    catalogue.algorithm_class(scenario)
    # Matched by name, an agent without a single usable row is not in the data.
    by_name = scenario.network.file is not None and scenario.network.kind != "matrices"
    targets = targets_of(scenario) if scenario.kind == "regression" else []
    named, empty = find_agents(scenario, targets if by_name or keep_rows else None, keep_rows)
    if named and by_name:
        named = [name for name in named if name not in empty]
    network = build_network(scenario, named)
    if empty and by_name:
        network = replace(network, left_out=ordered({*network.left_out, *empty}))
    link_troubles(scenario, network.names)
    crashes(scenario, network.names)
    return network


def conductor_of(scenario: Scenario, clock: Callable[[], float]) -> Conductor:
    """A conductor with all agents in one rank."""
    network = network_of(scenario, keep_rows=True)
    return Conductor(scenario, network, share_out(len(network.names), 1), clock)
