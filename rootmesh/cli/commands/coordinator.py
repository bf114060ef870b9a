"""`rootmesh coordinator`."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from rootmesh.cli import console
from rootmesh.cli.commands.arguments import label_of, scenario_of
from rootmesh.control.preparation import network_of
from rootmesh.coordinator.daemon import Hooks, new_run, serve, stored_run
from rootmesh.coordinator.gathering import Rules
from rootmesh.data.networks.network import Network
from rootmesh.launch import folders, resuming
from rootmesh.launch.interrupts import stopping_on_signals
from rootmesh.schema.scenario import Scenario
from rootmesh.text import say
from rootmesh.transport import addresses
from rootmesh.transport.descriptors import reserve_descriptors
from rootmesh.transport.keys import read_key
from rootmesh.transport.sockets import Sockets, listen


def execute(arguments: Namespace) -> int:
    scenario, key = scenario_of(arguments), read_key(Path(arguments.key))
    bind, network = addresses.parse(arguments.bind, "--bind"), network_of(scenario)
    origin = repr((scenario.folder, arguments.set, arguments.bind, arguments.nodes))
    out, continuing = _choose_folder(arguments, scenario, network, origin)
    with folders.claim(out, label_of(arguments), continuing) as folder, ExitStack() as bar:
        state = folder / folders.STATE
        if continuing:
            checkpoints = stored_run(scenario, network, arguments.nodes, state)
        else:
            checkpoints = new_run(scenario, network, arguments.nodes or len(network.names), origin)
        ranks = checkpoints.charter.ranks
        reserve_descriptors(ranks, f"a coordinator of {ranks:,} nodes")

        with Sockets(key) as sockets:
            router = sockets.router()
            bound = listen(router, bind)
            watch, deliver = bar.enter_context(console.attending(arguments.live, folder))
            hooks = Hooks(say, watch, deliver)
            with stopping_on_signals(hooks.stopping.set):
                say(f"Listening on {bound}")
                if continuing:
                    say(f"Continuing the run in {folder}.")
                rules = Rules(arguments.wait)
                result = serve(scenario, network, checkpoints, rules, router, state, hooks)
        return console.present(result, folder)


def _choose_folder(
    arguments: Namespace, scenario: Scenario, network: Network, origin: str
) -> tuple[Path | None, bool]:
    """The folder, if not a new one, and whether it holds a run to go on with."""
    if arguments.out is not None:
        out = Path(arguments.out)
        return out, arguments.resume or folders.was_killed(out)
    if arguments.resume:
        return resuming.latest_stopped(scenario, network, label_of(arguments)), True
    killed = resuming.latest_killed(scenario, network, label_of(arguments), origin)
    return killed, killed is not None
