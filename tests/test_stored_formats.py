"""What users stored with any format version opens whole. Never regenerate a version's files."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rootmesh

VERSIONS = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_stopped_run_resumes_exactly(stored):
    scenario = rootmesh.load(stored / "ring.toml")
    resumed = rootmesh.run(scenario, out=stored / "stopped", resume=True)
    assert resumed.missed == 0
    np.testing.assert_allclose(resumed.estimates, rootmesh.simulate(scenario).estimates, atol=1e-9)


def test_a_model_predicts_what_it_did(stored):
    table = np.loadtxt(stored / "predicted.csv", delimiter=",")
    predicted = rootmesh.Model.load(stored).predict(table[:, :-1])
    np.testing.assert_allclose(predicted.ravel(), table[:, -1], atol=1e-9)
