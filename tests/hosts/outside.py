"""What runs in namespaces and in containers have in common: other programs, and real outages."""

import numpy as np
from daemons.problems import DIRECTION

EXEC = ("-c", "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])")
"""Python arguments that turn a cluster's command into any other program."""

BRAKED_FUNCTION = """
import time
from pathlib import Path

import numpy as np

BRAKE = Path(__file__).with_name("brake")

def observe(agent, x, rng):
    if BRAKE.exists():
        time.sleep(0.01)
    return agent * np.array([1.0, -1.0, 0.5]) - x + rng.normal(0, 0.1, 3)
"""
"""Outages last seconds, not slots. The brake keeps a fast machine from finishing during one."""


def assert_all_near_root(result):
    root = (len(result["names"]) - 1) / 2 * DIRECTION
    error = np.linalg.norm(result["estimates"] - root, axis=1).max()
    print(f"error {error:.2g}, {result['missed']} deadlines missed, {result['seconds']:.0f} s")
    assert not result["absent"]
    assert error < 0.05
