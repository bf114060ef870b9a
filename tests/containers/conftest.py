import shutil
import subprocess

import pytest
from containers.project import Project, docker


def _answers(*command):
    return subprocess.run(command, capture_output=True, timeout=60).returncode == 0


@pytest.fixture(scope="session")
def built_project(tmp_path_factory):
    if not (shutil.which("docker") and _answers("docker", "info")):
        pytest.skip("no Docker engine answers")
    project = Project(tmp_path_factory.mktemp("containers"))
    for private in ("net.key", "rootmesh/net.key", "runs/old/result.json", "readings.csv"):
        (project.folder / private).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / private).write_text("private")
    project.build()
    project.reset()
    yield project
    docker("image", "rm", "--no-prune", project.image)


@pytest.fixture
def project(built_project):
    yield built_project
    built_project.reset()
