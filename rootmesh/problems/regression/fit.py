"""How well a model fits, from counts and sums that the blocks take over their rows."""

from typing import NamedTuple

import numpy as np

from rootmesh.arrays import Floats, Ints, Record
from rootmesh.problems.regression.local import LocalRegression
from rootmesh.problems.regression.model import Model
from rootmesh.problems.regression.settings import RegressionFacts
from rootmesh.problems.regression.totals import ask_totals
from rootmesh.queries.base import Inquiry, Sum, ask

_BINS = 32
_TARGETS_PLOTTED = 4
_RESIDUAL_REACH = 4
"""The residual histogram spans this many training errors either way."""
_TARGET_REACH = 5
"""The plot of the fit spans at most this many deviations either way, whatever the outliers."""
_TARGET_STEP = 1 / 8
"""Targets are rounded to this many deviations for a plot, as a bin may hold a single row."""


class _FitSums(NamedTuple):
    rows: Ints
    squares: Floats
    counts: Ints
    """`counts[target, a, p]` is for actual bin a and predicted bin p."""
    residual_counts: Ints
    input_counts: Ints
    target_sums: Floats


def measure_fit(model: Model, facts: RegressionFacts) -> Inquiry[Record]:
    """The errors in the targets' units, and under `fit` what plots of them need."""
    sums, weights = (yield from ask_totals()), model.weights
    squares = sums.squares + np.einsum("ij,ij->j", weights, sums.gram @ weights - 2 * sums.cross)
    reach = _RESIDUAL_REACH * np.sqrt(np.maximum(squares / max(1, sums.rows), 1e-12))
    scaled_ends = (facts.target_ends - model.target_mean) / model.target_scale
    scaled_ends = scaled_ends.clip(-_TARGET_REACH, _TARGET_REACH)
    scaled_ends[1] = np.maximum(scaled_ends[1], scaled_ends[0] + 1)
    training = yield from ask(_Fit(weights, scaled_ends, reach, held_out=False))
    holdout = yield from ask(_Fit(weights, scaled_ends, reach, held_out=True))
    shown = holdout if holdout.rows else training
    plots = []
    for place, target in enumerate(model.targets[:_TARGETS_PLOTTED]):
        mean, scale = model.target_mean[place], model.target_scale[place]
        plot = {
            "target": target,
            "rows": "holdout" if holdout.rows else "training",
            "edges": mean + scale * _edges(*scaled_ends[:, place]),
            "counts": shown.counts[place],
            "residual_edges": scale * _edges(-reach[place], reach[place]),
            "residual_counts": shown.residual_counts[place],
        }
        if len(model.inputs) == 1:
            counts = training.input_counts
            means = mean + scale * training.target_sums[place] / np.maximum(counts, 1)
            plot["input_edges"] = _edges(model.low[0], model.high[0])
            plot["input_counts"] = counts
            plot["target_means"] = np.where(counts, means, np.nan)
        plots.append({key: np.asarray(value).tolist() for key, value in plot.items()})
    return {
        "training_rows": int(training.rows),
        "training_rmse": _errors(model, training),
        "holdout_rows": int(holdout.rows),
        "holdout_rmse": _errors(model, holdout),
        "fit": plots,
    }


def _errors(model: Model, sums: _FitSums) -> dict[str, float] | None:
    if not sums.rows:
        return None
    errors = model.target_scale * np.sqrt(sums.squares / sums.rows)
    return dict(zip(model.targets, errors.tolist(), strict=True))


class _Fit(Sum[LocalRegression, _FitSums], frozen=True):
    weights: Floats
    ends: Floats
    reach: Floats
    held_out: bool

    def terms(self, local: LocalRegression) -> _FitSums:
        weights, ends, reach, basis = self.weights, self.ends, self.reach, local.basis
        rows = local.pooled_rows(self.held_out)
        plotted = min(weights.shape[1], _TARGETS_PLOTTED)
        squares, target_sums = np.zeros(weights.shape[1]), np.zeros((plotted, _BINS))
        counts = np.zeros((plotted, _BINS, _BINS), np.int64)
        residual_counts = np.zeros((plotted, _BINS), np.int64)
        input_counts = np.zeros(_BINS, np.int64)
        for inputs, features, actual in basis.examples(rows):
            predicted = features @ weights
            residuals = actual - predicted
            squares += (residuals**2).sum(axis=0)
            target = np.arange(plotted)
            cells = (_bins(values, *ends)[:, :plotted] for values in (actual, predicted))
            np.add.at(counts, (target, *cells), 1)
            np.add.at(residual_counts, (target, _bins(residuals, -reach, reach)[:, :plotted]), 1)
            if inputs.shape[1] == 1:
                places = _bins(inputs, basis.ranges.low, basis.ranges.high)
                np.add.at(input_counts, places, 1)
                coarse = np.round(actual[:, :plotted] / _TARGET_STEP) * _TARGET_STEP
                np.add.at(target_sums, (target, places), coarse)
        sums = (np.array(len(rows)), squares, counts, residual_counts, input_counts, target_sums)
        return _FitSums._make(part[None] for part in sums)


def _edges(low: float, high: float) -> Floats:
    return np.linspace(low, high, _BINS + 1)


def _bins(values: Floats, low: Floats, high: Floats) -> Ints:
    """Values beyond the ends fall in the outer bins."""
    places = np.nan_to_num(_BINS * (values - low) / (high - low))
    return places.clip(0, _BINS - 1).astype(np.int64)
