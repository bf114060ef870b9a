"""The DCL rules against the paper: its recursion, its invariant and its two theorems."""

import numpy as np
import pytest
from fits import curve, fit, in_stretches, scenario
from scipy.linalg import block_diag, expm

import rootmesh

AGENTS, RIDGE = 5, 30
SHARES = in_stretches(curve(100), AGENTS)
SLOTS = (0, 4, 8, 40, 200, 1000)


class Flow:
    """dW/dt = −γ A⁻¹ (L ⊗ I) W on a ring, from nothing but the model's features."""

    def __init__(self):
        model = fit(SHARES, ridge=RIDGE, levels=1).model
        features = [model.features(rows[:, 0]) for rows in SHARES]
        targets = [(rows[:, 1] - model.target_mean) / model.target_scale for rows in SHARES]
        identity = np.eye(len(model.weights))
        self.a = np.array([h.T @ h + RIDGE / AGENTS * identity for h in features])
        self.b = np.array([h.T @ y for h, y in zip(features, targets, strict=True)])
        self.start = np.linalg.solve(self.a, self.b[..., None])[..., 0]
        self.solution = np.linalg.solve(self.a.sum(axis=0), self.b.sum(axis=0))
        shift = np.roll(np.eye(AGENTS), 1, axis=0)
        laplacian = (2 * np.eye(AGENTS) - shift - shift.T) / 3
        self.generator = -np.linalg.solve(block_diag(*self.a), np.kron(laplacian, identity))
        self.second, self.widest = np.linalg.eigvalsh(laplacian)[[1, -1]]
        eigenvalues = np.linalg.eigvalsh(self.a)
        self.least, self.greatest = eigenvalues.min(), eigenvalues.max()

    def lyapunov(self, weights):
        errors = weights - self.solution
        return np.einsum("ij,ijk,ik", errors, self.a, errors) / 2

    def exactly(self, time):
        return (expm(time * self.generator) @ self.start.ravel()).reshape(self.start.shape)


@pytest.fixture(scope="module")
def flow():
    return Flow()


def after(slots, **algorithm):
    return fit(SHARES, ridge=RIDGE, levels=1, algorithm=algorithm, run={"slots": slots})


@pytest.mark.parametrize("name", ["dt-dcl", "ct-dcl"])
def test_gradients_sum_to_zero_all_the_way(flow, name):
    for slots in (1, 6, 40, 500):
        gradients = np.einsum("ijk,ik->ij", flow.a, after(slots, name=name).estimates) - flow.b
        assert np.abs(gradients.sum(axis=0)).max() < 1e-11
    assert np.abs(gradients).max() > 0.1


@pytest.mark.parametrize(
    ("step", "steps"),
    [
        ({"scale": 2}, [2, 1, 2 / 3]),
        ({"scale": 2, "power": 0}, [2, 2, 2]),
        ({"scale": 6, "offset": 1}, [3, 2, 1.5]),
    ],
)
def test_dt_dcl_is_the_papers_recursion(flow, step, steps):
    weights = flow.start.ravel()
    for gain in steps:
        weights = weights + gain * flow.generator @ weights
    assert after(3, name="dt-dcl", step=step).estimates.ravel() == pytest.approx(weights, abs=1e-12)


@pytest.mark.parametrize("share", [None, 0.5])
def test_theorem_2_bounds_the_discrete_trajectory(flow, share):
    bound = min(flow.greatest / (2 * flow.second), flow.least / flow.widest)
    given = {"step": {"scale": share * bound, "power": 0}} if share else {}
    results = [after(slots, name="dt-dcl", **given) for slots in SLOTS[1:]]
    step = results[0].details["method"]["step"]
    assert bound / 3 < step < bound
    rate = 1 - 2 * step * flow.second / flow.greatest * (1 - flow.widest * step / flow.least)
    values = [flow.lyapunov(flow.start), *(flow.lyapunov(r.estimates) for r in results)]
    assert np.all(values[1:] <= values[:-1] * rate ** np.diff(SLOTS))
    for slots, result in zip(SLOTS[1:], results, strict=True):
        squares = np.sum((result.estimates - flow.solution) ** 2)
        assert squares <= 2 / flow.least * values[0] * rate**slots


def test_theorem_1_bounds_the_continuous_trajectory(flow):
    results = [after(slots, name="ct-dcl") for slots in SLOTS[1:]]
    method = results[0].details["method"]
    times = np.array(SLOTS) / 4 * method["dt"]
    decay = 2 * method["step"] * flow.second / flow.greatest
    values = [flow.lyapunov(flow.start), *(flow.lyapunov(r.estimates) for r in results)]
    assert np.all(values[1:] <= values[:-1] * np.exp(-decay * np.diff(times)))


def test_ct_dcl_meets_the_matrix_exponential_at_fourth_order(flow):
    errors = []
    for steps in (8, 16, 32):
        result = after(4 * steps, name="ct-dcl", step={"scale": 2, "power": 0}, dt=4 / steps)
        errors.append(np.linalg.norm(result.estimates - flow.exactly(2 * 4)))
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(4, abs=0.15)


def test_ct_dcl_integrates_alike_over_sockets(flow):
    algorithm = {"name": "ct-dcl", "step": {"scale": 2, "power": 0}, "dt": 0.125}
    plan = scenario(SHARES, ridge=RIDGE, levels=1, algorithm=algorithm, run={"slots": 128})
    result = rootmesh.run(plan, processes=2)
    assert result.estimates == pytest.approx(flow.exactly(2 * 4), abs=1e-7)
    assert result.estimates == pytest.approx(rootmesh.simulate(plan).estimates, abs=1e-12)


def test_dac_ends_at_the_mean_of_the_own_fits_and_says_so(flow):
    result = after(300, name="dac")
    assert result.estimate == pytest.approx(flow.start.mean(axis=0), abs=1e-12)
    assert (result.verdict, result.cause) == ("unconverged", "stalled")
    assert "moments" in result.reason
    assert result.solution == pytest.approx(flow.solution, abs=1e-12)
