"""`rootmesh node`. It does not import the console module, which would load the conductor."""

import threading
from argparse import Namespace
from pathlib import Path

from rootmesh.cli.commands.arguments import scenario_of
from rootmesh.errors import InputError
from rootmesh.launch.interrupts import stopping_on_signals
from rootmesh.node.daemon import Setup, serve
from rootmesh.node.options import Options
from rootmesh.text import say
from rootmesh.topologies.names import composed
from rootmesh.transport.addresses import parse
from rootmesh.transport.keys import read_key


def execute(arguments: Namespace) -> int:
    scenario, setup = scenario_of(arguments), _setup(arguments)
    stopping = threading.Event()
    with stopping_on_signals(stopping.set):
        serve(scenario, setup, say, stopping)
    return 0


def _setup(arguments: Namespace) -> Setup:
    coordinator = parse(arguments.coordinator, "--coordinator")
    if not coordinator.port:
        raise InputError("--coordinator needs the port that the coordinator printed.")
    advertise = parse(arguments.advertise, "--advertise", 0) if arguments.advertise else None
    if advertise is not None and advertise.is_wildcard:
        raise InputError("--advertise must be a host that neighbours can dial.")
    state = Path(arguments.state) if arguments.state else None
    agent = arguments.agent and composed(arguments.agent)
    return Setup(
        Options(coordinator, agent, arguments.data, state is not None, arguments.wait),
        read_key(Path(arguments.key)),
        state,
        parse(arguments.bind, "--bind", 0) if arguments.bind else None,
        advertise,
    )
