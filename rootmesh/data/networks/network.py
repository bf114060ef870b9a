"""From a scenario's `[network]` table to its agents and their schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from msgspec import structs

from rootmesh.arrays import Floats
from rootmesh.data.networks.roster import roster
from rootmesh.errors import InputError
from rootmesh.schema import limits
from rootmesh.schema.scenario import NetworkSettings, Scenario
from rootmesh.topologies import graphs, switching
from rootmesh.topologies.balance import balanced
from rootmesh.topologies.connectivity import components, parts, require_connected
from rootmesh.topologies.entries import Entries
from rootmesh.topologies.hashing import stream
from rootmesh.topologies.matrices import from_matrices
from rootmesh.topologies.measured import ever_linked, measured_schedule
from rootmesh.topologies.metropolis import metropolis, metropolis_over_time
from rootmesh.topologies.mixing import measure_mixing
from rootmesh.topologies.names import a_few, composed, ordered
from rootmesh.topologies.schedule import Schedule

_KINDS_WITH_KEY = {
    "file": ("matrices", "graph", "positions", "links", "contacts"),
    "radius": ("geometric", "positions"),
    "degree": ("regular", "small-world"),
    "probability": ("random", "small-world"),
    "min_delivery": ("links",),
}
_WIDER_RADIUS = "Raise network.radius, or leave it out to get one that connects."
# The kinds that are not listed here connect by construction.
_HOW_TO_CONNECT = {
    "geometric": _WIDER_RADIUS,
    "positions": _WIDER_RADIUS,
    "random": "Raise network.probability, or leave it out to get one that connects.",
    "regular": "Raise network.degree.",
    "small-world": "Raise network.degree, lower network.probability, or try another seed.",
    "matrices": "Add weights that lead both into and out of each part.",
    "graph": "Add links into and out of each part, or list one part in network.agents.",
    "links": "Lower network.min_delivery, or list one part in network.agents.",
    "contacts": "Use a longer trace, or list one part in network.agents.",
}
_GRAPH_STREAM, _GOSSIP_STREAM = 0x6E701, 0x6E702
_MIN_DELIVERY = 0.1
_SLOW_HALVING = 1_000
_FAINT_WEIGHT = 1e-6


@dataclass(frozen=True, eq=False)
class Network:
    names: Sequence[str]
    schedule: Schedule
    left_out: list[str]
    """Agents that only some of the graph, the data and `network.agents` name."""
    positions: Floats | None
    """Each agent's x and y, where they are known."""
    notes: list[str] = field(default_factory=list)
    """What was not used of the network's file."""


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "warning"]
    text: str


def build_network(scenario: Scenario, data_names: Sequence[str] | None) -> Network:
    """The scenario's network, which meets A4 a to c. `data_names` are the agents in the data."""
    settings = scenario.network
    _check_keys(settings)
    if isinstance(settings.agents, list):
        settings = structs.replace(settings, agents=[composed(str(n)) for n in settings.agents])
        scenario = structs.replace(scenario, network=settings)
    if settings.kind == "matrices":
        network = _from_matrices(scenario, data_names)
    elif settings.file is not None:
        network = _from_layout(scenario, data_names)
    else:
        names, left_out = roster(settings.agents, data_names)
        schedule, positions = _generate(settings, len(names), scenario.seed)
        network = Network(names, schedule, left_out, positions)
    if remedy := _HOW_TO_CONNECT.get(settings.kind):
        labels = parts(network.schedule.weights, np.empty(0, dtype=np.int64))
        require_connected(labels, network.names, remedy)
    return network


def examine_network(network: Network) -> list[Finding]:
    """How a built network stands with assumption A4, and how fast it mixes."""
    schedule, table = network.schedule, network.schedule.weights
    if table.agents == 1:
        return [Finding("ok", "A4: a single agent needs no network.")]
    entries = Entries.of(table)
    floor = min(entries.weights.min(), 1 - entries.totals(table.receivers)[1].max())
    faint = floor < _FAINT_WEIGHT
    matrices = "the matrix is" if schedule.fixed else f"all {len(table.phases):,} matrices are"
    shape = "symmetric" if schedule.symmetric else "directed"
    return [
        Finding("ok", f"A4 a: {matrices} doubly stochastic; the weights are {shape}."),
        Finding(
            "warning" if faint else "ok",
            f"A4 b: the least weight in use, self-weights included, is {floor:.3g}."
            + (" So little is as good as none." if faint else ""),
        ),
        Finding(
            "ok",
            f"A4 c: {len(table.senders):,} directed links connect all {table.agents:,} agents.",
        ),
        _gaps_between_uses(schedule, entries),
        _mixing_speed(schedule),
        *(Finding("note", note) for note in network.notes),
    ]


def _check_keys(settings: NetworkSettings) -> None:
    for key, kinds in _KINDS_WITH_KEY.items():
        if getattr(settings, key) is not None and settings.kind not in kinds:
            raise InputError(
                f"network.{key} does not apply to the kind '{settings.kind}'. Remove it, or use "
                f"a kind that takes it: {', '.join(kinds)}."
            )
    if settings.file is None and settings.kind in _KINDS_WITH_KEY["file"]:
        raise InputError(f"A network of kind '{settings.kind}' needs network.file.")


def _generate(settings: NetworkSettings, agents: int, seed: int) -> tuple[Schedule, Floats | None]:
    rng = np.random.default_rng(stream(seed, _GRAPH_STREAM))
    most = limits.LINKS
    positions = None
    match settings.kind:
        case "halves":
            return Schedule(switching.halves(agents, rng, most)), None
        case "exponential":
            return Schedule(switching.exponential(agents, most)), None
        case "gossip":
            matchings = switching.gossip(agents, rng, most)
            return Schedule(matchings, shuffle=stream(seed, _GOSSIP_STREAM)), None
        case "complete":
            graphs.require_room(agents * (agents - 1), most)
            edges = graphs.complete(agents)
        case "grid":
            edges, positions = graphs.grid(agents), graphs.grid_places(agents)
        case "geometric":
            positions = rng.random((agents, 2))
            edges = graphs.within_reach(positions, settings.radius, most)
        case "random":
            edges = graphs.random(agents, settings.probability, rng, most)
        case "regular":
            edges = graphs.regular(agents, settings.degree, rng, most)
        case "small-world":
            edges = graphs.small_world(agents, settings.degree, settings.probability, rng, most)
        case kind:
            edges = {"ring": graphs.ring, "path": graphs.path, "star": graphs.star}[kind](agents)
    return Schedule(metropolis(agents, edges)), positions


def _from_matrices(scenario: Scenario, data_names: Sequence[str] | None) -> Network:
    settings = scenario.network
    from rootmesh.data.networks import files as network_files

    matrices = network_files.read_matrices(network_files.located(settings.file, scenario.folder))
    size = matrices.shape[1]
    unnamed = settings.agents is None and data_names is None
    names, left_out = roster(size if unnamed else settings.agents, data_names)
    if len(names) != size:
        raise InputError(
            f"The network's matrices are {size:,} by {size:,}, but there are {len(names):,} agents "
            f"({a_few(names)}). Each agent needs a row and a column, in the order of their names."
        )
    return Network(names, Schedule(from_matrices(matrices, names, limits.LINKS)), left_out, None)


def _from_layout(scenario: Scenario, data_names: Sequence[str] | None) -> Network:
    settings = scenario.network
    listed = [str(name) for name in settings.agents] if isinstance(settings.agents, list) else []
    from rootmesh.data.networks import files as network_files

    source = network_files.located(settings.file, scenario.folder)
    whole, notes = network_files.read_layout(settings.kind, source, data_names or listed)
    usable = ever_linked(whole) if settings.kind == "links" else whole.names
    if not usable:
        raise InputError("network.file has no link that delivers in both directions. List both.")
    names, left_out = roster(settings.agents, data_names, usable)
    layout = whole.among(names)
    agents, edges = len(names), (layout.senders, layout.receivers)
    if settings.kind == "positions" and layout.positions is not None:
        edges = graphs.within_reach(layout.positions, settings.radius, limits.LINKS)
    graphs.require_room(len(edges[0]) * (1 if layout.directed else 2), limits.LINKS)

    if settings.kind == "links":
        least = _MIN_DELIVERY if settings.min_delivery is None else settings.min_delivery
        schedule = measured_schedule(layout, least)
    elif settings.kind == "contacts":
        schedule = Schedule(metropolis_over_time(agents, edges, layout.values))
    elif layout.directed:
        labels = components(agents, *edges, directed=True)
        require_connected(labels, names, f"Its links are directed. {_HOW_TO_CONNECT['graph']}")
        schedule = Schedule(balanced(agents, *edges))
    else:
        schedule = Schedule(metropolis(agents, edges))
    left_out = ordered({*left_out, *whole.names}.difference(names))
    return Network(names, schedule, left_out, layout.positions, notes)


def _gaps_between_uses(schedule: Schedule, entries: Entries) -> Finding:
    if schedule.fixed:
        return Finding("ok", "A4 d: every link is used in every slot.")
    period = len(schedule.weights.phases)
    if schedule.shuffle is not None:
        rarest = period / np.bincount(entries.links).min()
        return Finding(
            "warning",
            "A4 d: links are drawn at random, so the gap between uses has no bound and the "
            f"theorem does not apply as stated. The mean gap is at most {rarest:.3g} slots.",
        )
    order = np.argsort(entries.links, kind="stable")
    links, used = entries.links[order], entries.phases[order]
    first = np.flatnonzero(np.diff(links, prepend=-1))
    previous = np.roll(used, 1)
    previous[first] = used[np.roll(first, -1) - 1] - period
    gap = int((used - previous).max())
    if gap > _SLOW_HALVING:
        return Finding(
            "warning", f"A4 d: the gap between uses of a link is bounded, but by {gap:,} slots."
        )
    return Finding("ok", f"A4 d: every link is used at least once in {gap:,} slots.")


def _mixing_speed(schedule: Schedule) -> Finding:
    mixing = measure_mixing(schedule)
    slots = float(f"{mixing.slots_per_halving:.2g}")
    if slots <= 1:
        return Finding("ok", "Mixing: disagreement halves within a slot.")
    figure = f"{slots:,.0f}" if slots >= 10 else f"{slots:g}"
    text = f"Mixing: disagreement halves in about {figure} slots"
    text += "." if mixing.settled else " or more."
    if slots > _SLOW_HALVING:
        return Finding("warning", f"{text} Expect a long run, or use a better connected network.")
    return Finding("ok", text)
