"""Who the agents are, when `network.agents`, the data and a graph may each name some."""

from collections import Counter
from collections.abc import Sequence

from rootmesh.errors import InputError
from rootmesh.schema import limits
from rootmesh.schema.scenario import Name
from rootmesh.topologies.names import Numbered, a_few, composed, ordered


def roster(
    declared: int | list[Name] | None,
    data_names: Sequence[str] | None,
    graph_names: Sequence[str] | None = None,
) -> tuple[Sequence[str], list[str]]:
    """The agents that every source names, in order, and those that only some of them name."""
    offered = {
        "network.agents": _checked(listed_names(declared)) if isinstance(declared, list) else None,
        "the data": data_names,
        "the network's file": graph_names,
    }
    sources = {source: set(names) for source, names in offered.items() if names is not None}
    if not sources:
        if not isinstance(declared, int):
            raise InputError(
                "Nothing says who the agents are. Set network.agents to a number or a list of "
                "names, or give data with a file for each agent or an agent_column."
            )
        return Numbered(declared), []
    common = set.intersection(*sources.values())
    if not common:
        shown = "; ".join(f"{key} has {a_few(ordered(names))}" for key, names in sources.items())
        raise InputError(f"Agents are matched by name, and no name is shared: {shown}.")
    if len(common) > limits.AGENTS:
        raise InputError(f"There are {len(common):,} agents, and the limit is {limits.AGENTS:,}.")
    names = ordered(common)
    if isinstance(declared, int) and declared != len(names):
        verb = "names" if len(sources) == 1 else "both name"
        raise InputError(
            f"network.agents is {declared:,}, but {' and '.join(sources)} {verb} {len(names):,} "
            f"agents ({a_few(names)}). Make it {len(names)} or leave it out."
        )
    return names, ordered(set.union(*sources.values()) - common)


def listed_names(declared: int | list[Name] | None) -> list[str]:
    """The names in `network.agents`, if it is a list."""
    return [composed(str(name)) for name in declared] if isinstance(declared, list) else []


def _checked(names: list[str]) -> list[str]:
    if not names or "" in names:
        raise InputError("network.agents must list at least one name, and no empty one.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"network.agents lists {a_few(repeated)} more than once.")
    return names
