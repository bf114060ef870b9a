"""`rootmesh example`."""

from argparse import Namespace
from pathlib import Path

from rootmesh import examples


def execute(arguments: Namespace) -> int:
    if arguments.name is None:
        described = examples.described()
        width = max(map(len, described))
        for name, description in described.items():
            print(f"{name:<{width}}  {description}")
        print("\nRun one with `rootmesh run NAME`, or write it out with `rootmesh example NAME`.")
    else:
        written = examples.write_out(arguments.name, Path())
        print(f"Wrote {' and '.join(map(str, written))}. Run it with: rootmesh run {written[0]}")
    return 0
