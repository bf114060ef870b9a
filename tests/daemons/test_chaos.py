import pytest
from daemons import chaos


@pytest.mark.parametrize("seed", range(30))
def test_a_run_survives_the_faults_of_a_seed(seed):
    chaos.check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30, 300))
def test_a_run_survives_the_faults_of_more_seeds(seed):
    chaos.check(seed)
