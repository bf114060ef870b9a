"""`rootmesh check`."""

from argparse import Namespace

from rootmesh.cli.checking import check
from rootmesh.cli.commands.arguments import scenario_of
from rootmesh.text import printable, show


def execute(arguments: Namespace) -> int:
    for finding in check(scenario_of(arguments)):
        show(printable(f"{finding.level:<8} {finding.text}"))
    return 0
