"""Shows that a node's memory stays flat over a long run with losses and delays.

PYTHONPATH=tests python -m daemons.soak 1000000
"""

import os
import sys
import tempfile

from daemons import problems
from daemons.cluster import nodes_of

import rootmesh

_SAMPLES = 10
_ALLOWED_GROWTH_MB = 2


def _children_megabytes():
    return max(node.memory_info().rss for node in nodes_of(os.getpid())) / 1e6


def soak(slots):
    """The largest node's resident megabytes at even steps through the run."""
    samples = []

    def watch(snapshot):
        slot = snapshot.conductor.progress.slot
        if slot >= slots * (len(samples) + 1) / _SAMPLES:
            samples.append(_children_megabytes())
            print(f"slot {slot:>11,}  {samples[-1]:.1f} MB", flush=True)

    faults = [{"kind": "loss", "probability": 0.1}, {"kind": "delay", "slots": [0, 1]}]
    scenario = problems.scenario(
        agents=2, function=lambda a, x, rng: a - x, slots=slots, faults=faults
    )
    with tempfile.TemporaryDirectory() as out:
        rootmesh.run(scenario, processes=2, out=out, watch=watch)
    return samples


if __name__ == "__main__":
    megabytes = soak(int(sys.argv[1]))
    sys.exit(max(megabytes) - megabytes[0] > _ALLOWED_GROWTH_MB)
