"""What the default features can learn, and the awkward tables that they must take."""

import numpy as np
import pandas as pd
import pytest
from fits import curve, fit, gap_to_ridge_fit, least_squares, plane, rmse
from reading import read_columns

import rootmesh
from rootmesh.problems.regression.features.wavelets import family

PUBLIC = {"Folds5x2_pp.csv": 4.2, "airfoil_self_noise.dat": 3.2, "Concrete_Data.csv": 7.0}


def sampled(function, inputs, rows, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, inputs))
    return np.column_stack([x, function(*x.T) + rng.normal(0, noise, rows)])


def error_on_new_rows(function, inputs, rows, noise, **problem):
    result = fit(sampled(function, inputs, rows, noise), 2, **problem)
    new = sampled(function, inputs, 1000, seed=1)
    assert result.converged and result.details["features"] <= 256
    return rmse(result.model.predict(new[:, :-1]), new[:, -1]) / new[:, -1].std()


def against_linear(training, test):
    weights = least_squares(training)
    linear = rmse(weights[0] + test[:, :-1] @ weights[1:], test[:, -1])
    return rmse(fit(training, 1).model.predict(test[:, :-1]), test[:, -1]) / linear


@pytest.mark.slow
@pytest.mark.parametrize("file", PUBLIC)
def test_accuracy_on_public_data(shared_data, file):
    _, rows = read_columns(shared_data / "regression" / file, None)
    errors = []
    for seed in range(5):
        test, training = np.split(np.random.default_rng(seed).permutation(rows), [len(rows) // 5])
        result = fit(training, 12)
        assert result.converged
        errors.append(rmse(result.model.predict(test[:, :-1]), test[:, -1]))
    assert np.median(errors) <= PUBLIC[file]


@pytest.mark.parametrize("file", PUBLIC)
def test_a_few_hundred_public_rows_are_no_worse_than_linear(shared_data, file):
    _, rows = read_columns(shared_data / "regression" / file, None)
    for seed in range(3):
        assert against_linear(*np.split(np.random.default_rng(seed).permutation(rows), [300])) < 1.1


@pytest.mark.parametrize("inputs", [1, 4, 10])
@pytest.mark.parametrize("noise", [0.05, 10])
def test_noisy_linear_rows_cost_at_most_a_tenth(inputs, noise):
    for seed in range(3):
        assert against_linear(*np.split(plane(2200, inputs, noise, seed), [200])) < 1.1


@pytest.mark.parametrize("wavelet", ["mexican-hat", "morlet", "haar", "db4", "sym6", "coif2"])
def test_every_wavelet_learns_a_curve(wavelet):
    error = error_on_new_rows(lambda x: np.sin(20 * x), 1, 1000, 0.01, wavelet=wavelet)
    assert error < (0.07 if wavelet == "haar" else 0.01)


def test_haar_terms_are_orthogonal_steps():
    u = np.arange(64) / 64
    atoms = np.concatenate([family("haar").atoms(u, level) for level in range(4)])
    assert atoms @ atoms.T == pytest.approx(np.diag(np.repeat([32, 32, 16, 8], [2, 2, 4, 8])))


def test_ten_inputs_of_which_two_act_together():
    def friedman(a, b, c, d, e, *_):
        return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e

    assert error_on_new_rows(friedman, 10, 2000, 1.0) < 0.08


def test_three_inputs_that_only_act_together():
    assert error_on_new_rows(lambda *x: np.prod(np.subtract(x, 0.5), axis=0), 3, 1500, 0.002) < 0.1


def test_a_skewed_input_is_resolved_where_its_rows_are():
    x = np.exp(np.random.default_rng(0).uniform(0, 12, 1000))
    model = fit(np.column_stack([x, np.sin(np.log(x))]), 3).model
    new = np.geomspace(2, 1e5, 200)
    assert rmse(model.predict(new), np.sin(np.log(new))) < 0.02


def test_an_outlier_does_not_squeeze_the_others():
    rows = curve()
    rows[0, 0] = -9999
    assert fit(rows, 3).details["training_rmse"]["2"] < 0.15  # The noise is 0.1, a line leaves 0.8.


def test_levels_are_kept_to():
    details = [fit(curve(), 1, levels=levels).details for levels in (1, 3, 7)]
    assert [(d["levels"], d["features"]) for d in details] == [(1, 8), (3, 22), (7, 266)]


def test_the_reported_ridge_reproduces_the_model():
    chosen = fit(curve(), 1)
    assert np.array_equal(fit(curve(), 1, ridge=chosen.model.ridge).estimate, chosen.estimate)


def test_a_large_table_gives_one_model_however_it_is_shared():
    rows = curve(40_000)
    alone, shared = fit(rows, 1).model, fit(rows, 3, split="sorted").model
    assert shared.predict(rows[:99, 0]) == pytest.approx(alone.predict(rows[:99, 0]), abs=1e-6)


def test_a_large_table_of_few_different_rows():
    rows = np.tile([[0.0, 1], [1, 5], [2, 2]], (20_000, 1))
    assert fit(rows, 2).model.predict([0, 1, 2]) == pytest.approx([1, 5, 2], abs=1e-3)


@pytest.mark.parametrize("problem", [{}, {"ridge": 0}, {"features": "linear"}])
def test_constant_and_repeated_columns_change_nothing(problem):
    rows = plane(300, 2)
    padded = np.column_stack([rows[:, :2], np.full(300, 0.1), 1.8 * rows[:, 0] + 32, rows[:, 2]])
    result, plain = fit(padded, 4, **problem), fit(rows, 4, **problem)
    assert result.converged and any("restating others: 3, 4" in note for note in result.notes)
    predicted = result.model.predict(padded[:, :-1])
    assert predicted == pytest.approx(plain.model.predict(rows[:, :-1]), abs=1e-5)


@pytest.mark.parametrize(
    "problem",
    [{}, {"features": "linear"}, {"algorithm": "dt-dcl", "features": "linear", "ridge": 20}],
)
def test_agents_with_few_rows_or_none(problem):
    rows = plane(100, 2)
    result = fit([rows[:0], rows[:1], rows[1:3], rows[3:]], **problem)
    assert result.converged and gap_to_ridge_fit(result, rows, result.model.ridge) < 1e-6


@pytest.mark.parametrize("features", ["wavelet", "linear"])
@pytest.mark.parametrize(
    "rows", [[[1, 7]], [[1, 6], [1, 8]], [[1, 7], [2, 7], [5, 7]], [[1, 2, 3, 7], [3, 1, 0, 7]]]
)
def test_tables_with_nothing_to_learn_predict_the_mean(rows, features):
    rows = np.array(rows, float)
    result = fit(rows, 4, features=features)
    assert result.converged and result.model.predict(rows[:, :-1]) == pytest.approx(7)


@pytest.mark.parametrize("name", ["moments", "dt-dcl", "ct-dcl", "admm", "admm-average"])
def test_several_targets_in_unlike_units(name):
    rows = curve(60)
    rows = np.column_stack([rows, 1e6 * np.cos(rows[:, 0])])
    table = pd.DataFrame(rows, columns=["x", "small", "large"])
    result = fit(table, 3, algorithm=name, target=["small", "large"], ridge=10)
    assert result.converged and gap_to_ridge_fit(result, rows, 10) < 1e-6
    assert result.model.predict(table).shape == (60, 2)


def test_held_out_rows_are_not_learnt_from():
    """The one other row of each pair predicts it with a known error."""
    result = fit([np.array([[1.0, 0], [1, 6]])], holdout=0.5)
    assert result.details["holdout_rmse"] == {"2": pytest.approx(6)}
    assert result.details["training_rmse"] == {"2": 0}
    assert "Held-out RMSE: 6 for 2, over 1 rows." in result.notes


def test_the_held_out_error_and_its_pictures():
    details = fit(curve(), 7, holdout=0.2).details
    (picture,) = details["fit"]
    assert details["holdout_rows"] == pytest.approx(200, abs=7)
    assert details["holdout_rmse"]["2"] == pytest.approx(0.1, rel=0.15)
    assert np.sum(picture["counts"]) == sum(picture["residual_counts"]) == details["holdout_rows"]
    assert sum(picture["input_counts"]) == details["training_rows"]
    assert picture["target_means"][5] == pytest.approx(np.sin(2 * (-3 + 5.5 * 6 / 32)), abs=0.1)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ({"wavelet": "mexican hat"}, "Did you mean 'mexican-hat'"),
        ({"wavelet": "bior2.2"}, "orthogonal"),
        ({"levels": 10**9}, "Lower `levels`"),
        ({"target": []}, "at least one"),
        ({"target": ["2", "2"]}, "only once"),
        ({"holdout": 0.999999}, "no row to learn from"),
        ({"levels": 10, "agents": 100}, "past the limit.*fewer `levels`"),
        ({"algorithm": {"name": "ct-dcl", "step": {"scale": 1, "power": 0.5}}}, "constant"),
    ],
)
def test_bad_settings_say_what_to_change(problem, message):
    with pytest.raises(rootmesh.InputError, match=message):
        fit(curve(50), **{"agents": 2} | problem)
