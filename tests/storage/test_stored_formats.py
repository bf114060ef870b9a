"""What users stored with any format version opens whole. Never regenerate a version's files."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rootmesh

VERSIONS = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_stopped_run_resumes_exactly(stored):
    scenario = rootmesh.load(stored / "ring.toml")
    resumed = rootmesh.run(scenario, out=stored / "stopped", resume=True)
    assert resumed.missed == 0
    np.testing.assert_allclose(resumed.estimates, rootmesh.simulate(scenario).estimates, atol=1e-9)


def test_a_run_from_before_the_scatter_rule_keeps_its_tolerance(tmp_path):
    stored = shutil.copytree(VERSIONS[0] / "costs", tmp_path / "stored")
    resumed = rootmesh.run(
        rootmesh.load(stored / "costs.toml"), out=stored / "stopped", resume=True
    )
    assert resumed.converged and resumed.missed == 0 and resumed.settings["tolerance"] == 0.03
    np.testing.assert_allclose(resumed.within, 0.03 * np.hypot(291.5, 1), rtol=1e-3)
    np.testing.assert_allclose(resumed.estimate, [291.5, 1], atol=0.3)


def test_a_regression_from_before_the_masks_starts_its_averaging_again(tmp_path):
    stored = shutil.copytree(VERSIONS[0] / "fit", tmp_path / "stored")
    resumed = rootmesh.run(rootmesh.load(stored / "fit.toml"), out=stored / "stopped", resume=True)
    assert resumed.converged and resumed.missed == 0
    rows, model = np.loadtxt(stored / "rows.csv", delimiter=",", skiprows=1), resumed.model
    features, y = model.features(rows[:, :1]), (rows[:, 1] - model.target_mean) / model.target_scale
    gram = features.T @ features + 0.1 * np.eye(features.shape[1])
    assert np.abs(resumed.estimates - np.linalg.solve(gram, features.T @ y)).max() < 1e-5


def test_a_model_predicts_what_it_did(stored):
    table = np.loadtxt(stored / "predicted.csv", delimiter=",")
    predicted = rootmesh.Model.load(stored).predict(table[:, :-1])
    np.testing.assert_allclose(predicted.ravel(), table[:, -1], atol=1e-9)
