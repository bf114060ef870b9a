"""Speed and scale, beside the peers that are installed, on Linux.

python benchmarks/speed [PART ...]
"""

import argparse
import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import figures
import peers
import ratios
import scale

PARTS = {
    part.__name__: part
    for part in (
        ratios.simulator,
        ratios.daemons,
        ratios.two_cores,
        scale.many_agents,
        scale.many_nodes,
        scale.long_estimates,
        scale.start_up,
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default all")
chosen = parser.parse_args().parts or PARTS
if unknown := set(chosen) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}")
for package in (*peers.SIMULATORS, "disropt", "mpi4py"):
    if not peers.available(package):
        print(f"{package} is not available, so its comparison is left out.")
for name in chosen:
    PARTS[name]()
sys.exit(bool(figures.missed))
