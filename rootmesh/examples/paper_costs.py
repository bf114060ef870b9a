"""Three costs, two of them not convex, whose sum is convex with its minimum at (2, 1)."""

import math

import numpy as np


def cost(agent: int, point: np.ndarray, rng: np.random.Generator) -> float:
    x, y = point
    costs = (
        x**2 + y**2 + 10 * math.sin(x),
        (x - 4) ** 2 + (y - 1) ** 2 - 10 * math.sin(x),
        0.01 * (x - 2) ** 4 + (y - 2) ** 2,
    )
    return float(costs[agent] + rng.normal())
