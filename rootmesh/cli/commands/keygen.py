"""`rootmesh keygen`."""

from argparse import Namespace
from pathlib import Path

from rootmesh.text import show
from rootmesh.transport.keys import write_new_key


def execute(arguments: Namespace) -> int:
    write_new_key(Path(arguments.file))
    show(f"Wrote {arguments.file}. Copy it to every machine of the network, and keep it secret.")
    return 0
