"""The built-in examples reproduce the DSAAWET paper."""

import numpy as np
import pytest
from cases import errors_up_to_sign, worst_error

import rootmesh


@pytest.mark.parametrize("how", ["simulate", "run"])
def test_example_v3(how):
    scenario = rootmesh.load("paper-pca")
    result = getattr(rootmesh, how)(scenario)
    leading = np.linalg.eigh(scenario.problem.covariance)[1][:, -1]
    assert result.estimates.shape == (1000, 9) and result.slots == 3000
    assert errors_up_to_sign(result, leading).mean() < 0.03
    assert result.converged and result.truncations.min() > 0


@pytest.mark.parametrize("slots", [4, 3000])
def test_example_v3_blows_up_without_truncations(slots):
    changes = {"algorithm.name": "dsaa", "slots": slots}
    result = rootmesh.simulate(rootmesh.vary(rootmesh.load("paper-pca"), changes))
    sizes = np.abs(result.trace["estimate_0"])
    assert sizes[0] == pytest.approx(1 / 3) and sizes[3] > 1e10 and sizes[4] > 1e40
    assert result.verdict == "diverged" and result.slots < 10


@pytest.mark.parametrize("seed", range(3))
def test_example_v7(seed):
    result = rootmesh.simulate(rootmesh.vary(rootmesh.load("paper-minimize"), {"seed": seed}))
    assert result.slots == 5000 and worst_error(result, [2, 1]) < 0.15 and result.converged
