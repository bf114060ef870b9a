"""`rootmesh simulate`."""

from argparse import Namespace

from rootmesh import api, console, folders
from rootmesh.commands.arguments import label_of, scenario_of


def execute(arguments: Namespace) -> int:
    scenario = scenario_of(arguments)
    with folders.claim(arguments.out, label_of(arguments)) as folder:
        with console.progress_bar() as watch:
            result = api.simulate(scenario, watch=watch)
        return console.close(result, folder)
