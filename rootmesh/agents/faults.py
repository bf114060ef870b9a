"""The scenario's faults, with agents' names turned into numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rootmesh.arrays import Ints
from rootmesh.errors import InputError
from rootmesh.schema import limits
from rootmesh.schema.scenario import Crash, Delay, Fault, Loss, Name, Partition
from rootmesh.topologies.faults import NumberedFault
from rootmesh.topologies.names import Numbered, a_few, composed
from rootmesh.topologies.weights import Weights

_DELAYED_PER_ACCOUNT = 3
"""This many delayed messages take as much memory as one link's account."""


@dataclass(frozen=True, eq=False)
class Outage:
    """Agents that are down from slot `first` to `last`, or for good."""

    agents: Ints
    first: int
    last: int | None


def link_troubles(
    faults: Sequence[Loss | Delay | Partition | Crash], names: Sequence[str]
) -> list[NumberedFault]:
    """The losses, delays and partitions, in the scenario's order."""
    numbered = []
    for index, fault in enumerate(faults):
        if isinstance(fault, Crash):
            continue
        where = _checked(fault, index)
        span = fault.first, fault.last
        if isinstance(fault, Partition):
            side = _numbers(fault.agents, names, f"{where}: 'agents'")
            if len(side) == len(names):
                raise InputError(f"{where} lists every agent. List only those on one side of it.")
            numbered.append(NumberedFault("partition", *span, agents=side))
            continue
        senders, receivers = (
            None if listed is None else _numbers(listed, names, f"{where}: '{key}'")
            for key, listed in (("senders", fault.senders), ("receivers", fault.receivers))
        )
        if isinstance(fault, Loss):
            entry = NumberedFault(
                "loss", *span, senders, receivers, probability=fault.probability, burst=fault.burst
            )
        else:
            least, most = fault.slots
            if least > most:
                raise InputError(f"{where}: 'slots' is [least, most]. Write [{most}, {least}].")
            entry = NumberedFault("delay", *span, senders, receivers, least=least, most=most)
        numbered.append(entry)
    return numbered


def require_room_for_accounts(weights: Weights, width: int, faults: list[NumberedFault]) -> None:
    """Refuse a network whose links can fail, if its messages of `width` numbers would not fit."""
    links = len(weights.senders)
    lag = np.zeros(links)
    for fault in faults:
        covered = fault.covers(weights.senders, weights.receivers)
        lag = np.maximum(lag, covered * (fault.least + fault.most) / 2)
    delayed = round(np.mean([lag[phase.links].sum() for phase in weights.phases]))
    if (links + delayed / _DELAYED_PER_ACCOUNT) * width > limits.ACCOUNT_FLOATS:
        held = f" and {delayed:,} delayed messages" if delayed else ""
        raise InputError(
            f"{links:,} links that can fail{held}, with {width:,} numbers in a message, are past "
            f"the limit of {limits.ACCOUNT_FLOATS:,} numbers. Use a network with fewer links"
            f"{' or shorter delays' if delayed else ''}."
        )


def crashes(
    faults: Sequence[Loss | Delay | Partition | Crash], names: Sequence[str]
) -> list[Outage]:
    outages = []
    for index, fault in enumerate(faults):
        if isinstance(fault, Crash):
            agents = _numbers(fault.agents, names, f"{_checked(fault, index)}: 'agents'")
            outages.append(Outage(agents, fault.first, fault.last))
    return outages


def _checked(fault: Fault, index: int) -> str:
    """Check a fault's slots, and return what messages call it."""
    where = f"Fault {index + 1} ({fault.__struct_config__.tag})"
    if fault.last is not None and fault.last < fault.first:
        raise InputError(
            f"{where} ends before it starts: 'last' is {fault.last} and 'first' is {fault.first}."
        )
    return where


def _numbers(listed: list[Name], names: Sequence[str], where: str) -> Ints:
    if not listed:
        raise InputError(f"{where} is empty, so the fault would do nothing. List some agents.")
    wanted = dict.fromkeys(composed(str(name)) for name in listed)
    if isinstance(names, Numbered):
        found = {name: int(name) for name in wanted if name in names}
    else:
        found = {name: agent for agent, name in enumerate(names) if name in wanted}
    if unknown := [name for name in wanted if name not in found]:
        raise InputError(
            f"{where} lists agents that are not in the network: {a_few(unknown)}. "
            f"Its agents are {a_few(names)}."
        )
    return np.array(sorted(found.values()), dtype=np.int64)
