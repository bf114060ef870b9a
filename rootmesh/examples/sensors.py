"""Each sensor reads a temperature, humidity and wind speed, with its own offset and noise."""

import numpy as np

TRUTH = np.array([21.0, 45.0, 3.0])


def observe(agent: int, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    offset = np.cos((agent + 1) * np.array([1.0, 2.0, 3.0]))
    reading = TRUTH + offset + rng.normal(0, 0.5, 3)
    return np.asarray(reading - x)
