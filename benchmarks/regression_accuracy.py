"""Held-out error of the default regression beside a linear fit and kernel ridge regression.

python benchmarks/regression_accuracy.py FOLDER

FOLDER holds Folds5x2_pp.csv, airfoil_self_noise.dat and Concrete_Data.csv from the UCI Machine
Learning Repository. Each figure is the median over five splits, which all three methods share.
"""

import argparse
from pathlib import Path

import numpy as np
from reading import rows_of
from scipy.spatial.distance import cdist

import rootmesh

FILES = {
    "power plant": "Folds5x2_pp.csv",
    "airfoil": "airfoil_self_noise.dat",
    "concrete": "Concrete_Data.csv",
}
SPLITS = 5
FEW_ROWS = 300
KERNEL_TUNING_ROWS = 1200


def default_fit(training, inputs):
    problem = {"kind": "regression", "data": training, "target": str(training.shape[1])}
    scenario = rootmesh.scenario(problem=problem, network={"kind": "ring", "agents": 12})
    result = rootmesh.simulate(scenario)
    assert result.converged, result.reason
    return result.model.predict(inputs), result


def linear_fit(training, inputs):
    design = np.column_stack([np.ones(len(training)), training[:, :-1]])
    weights = np.linalg.lstsq(design, training[:, -1])[0]
    return weights[0] + inputs @ weights[1:]


def kernel_fit(training, inputs):
    """A Gaussian kernel on standardised inputs, with width and ridge by leave-one-out error."""
    mean, spread = training.mean(axis=0), training.std(axis=0)
    scaled = (training - mean) / spread
    x, y = scaled[:, :-1], scaled[:, -1]
    few_x, few_y = x[:KERNEL_TUNING_ROWS], y[:KERNEL_TUNING_ROWS]
    errors = {}
    for sharpness in 2.0 ** np.arange(-6, 2):
        eigenvalues, axes = np.linalg.eigh(gaussian(few_x, few_x, sharpness))
        for ridge in 10.0 ** np.arange(-5, 1.5, 0.5):
            shrink = 1 / (eigenvalues + ridge)
            residuals = axes @ (shrink * (few_y @ axes)) / (axes**2 @ shrink)
            errors[sharpness, ridge] = residuals @ residuals
    sharpness, ridge = min(errors, key=errors.get)
    kernel = gaussian(x, x, sharpness)
    kernel.flat[:: len(x) + 1] += ridge
    queries = gaussian((inputs - mean[:-1]) / spread[:-1], x, sharpness)
    return mean[-1] + spread[-1] * (queries @ np.linalg.solve(kernel, y))


def gaussian(left, right, sharpness):
    return np.exp(-sharpness * cdist(left, right, "sqeuclidean"))


def measure(rows, training_rows):
    figures = []
    for seed in range(SPLITS):
        training, test = np.split(np.random.default_rng(seed).permutation(rows), [training_rows])
        inputs, actual = test[:, :-1], test[:, -1]
        default, result = default_fit(training, inputs)
        fits = (default, linear_fit(training, inputs), kernel_fit(training, inputs))
        errors = [np.sqrt(np.mean((fit - actual) ** 2)) for fit in fits]
        figures.append([*errors, result.details["features"], result.slots])
    return np.median(figures, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("| Data | Training rows | Default | Linear | Kernel ridge | Features | Slots |")
    print("|---|---|---|---|---|---|---|")
    for name, file in FILES.items():
        rows = rows_of(folder / file)
        for count in (len(rows) * 4 // 5, FEW_ROWS):
            *errors, features, slots = measure(rows, count)
            cells = " | ".join(f"{error:.2f}" for error in errors)
            print(f"| {name} | {count:,} | {cells} | {features:.0f} | {slots:.0f} |", flush=True)


if __name__ == "__main__":
    main()
