"""`rootmesh example`."""

from argparse import Namespace
from pathlib import Path

from rootmesh import examples
from rootmesh.text import show


def execute(arguments: Namespace) -> int:
    if arguments.name is None:
        described = examples.described()
        width = max(map(len, described))
        for name, description in described.items():
            show(f"{name:<{width}}  {description}")
        show("\nRun one with `rootmesh run NAME`, or write it out with `rootmesh example NAME`.")
    else:
        written = examples.write_out(arguments.name, Path())
        show(f"Wrote {' and '.join(map(str, written))}. Run it with: rootmesh run {written[0]}")
    return 0
