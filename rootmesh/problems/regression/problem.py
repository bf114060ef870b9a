"""The conductor's half of `regression`: it settles the features, and checks and rates the fit."""

from dataclasses import replace

import numpy as np

from rootmesh import catalogue
from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.data.duplicates import refuse_duplicates
from rootmesh.data.networks.network import Network
from rootmesh.data.statistics import ColumnStatistics, account, pool
from rootmesh.errors import InputError
from rootmesh.problems.base import Assessment, Conclusion, Problem, Situation
from rootmesh.problems.regression import methods
from rootmesh.problems.regression.check import locate_fit
from rootmesh.problems.regression.features import trend
from rootmesh.problems.regression.features.basis import Basis
from rootmesh.problems.regression.features.ranges import count_values, find_ranges, straight
from rootmesh.problems.regression.features.selection import choose_wavelets
from rootmesh.problems.regression.features.terms import single_groups
from rootmesh.problems.regression.features.wavelets import family
from rootmesh.problems.regression.fit import measure_fit
from rootmesh.problems.regression.keys import settings_of, targets_of
from rootmesh.problems.regression.model import Model
from rootmesh.problems.regression.solving import LEAST_RIDGE_PER_ROW, SAFE_RIDGE_PER_ROW
from rootmesh.problems.regression.sums import ask_sums
from rootmesh.schema import limits
from rootmesh.schema.scenario import DataSettings, Scenario
from rootmesh.topologies.names import a_few

_MOST_WAVELET_INPUTS = 200
_MOST_COEFFICIENTS_SHOWN = 12
_IF_STALLED = {
    "moments": "Rounding limits this fit. Raise `ridge` or the tolerance.",
    "dac": "dac only averages the agents' own fits. Use moments, the default, for the pooled one.",
}


class RegressionProblem(Problem):
    automatic_step = False

    def __init__(self, scenario: Scenario, network: Network) -> None:
        super().__init__(scenario, network)
        self._settings, self._targets = settings_of(scenario), targets_of(scenario)
        self._linear = self._settings.features == "linear"
        self.if_stalled = _IF_STALLED.get(
            catalogue.algorithm_name(scenario), "Use moments, the default, or raise `ridge`."
        )
        family(self._settings.wavelet)
        methods.refuse_network(scenario, network.schedule)

    def survey(self) -> Inquiry[Record]:
        answers = yield Ask("census")
        held_out = sum(answer["held_out"] for answer in answers)
        if held_out and not any(answer["sizes"].any() for answer in answers):
            raise InputError("problem.holdout leaves no row to learn from. Lower it.")
        pooled = pool(answers, self.network.names)
        yield from refuse_duplicates(answers, self.network.names)
        rows, inputs = int(pooled.counts.sum()), pooled.columns[: -len(self._targets)]
        self._refuse_width(len(inputs))
        methods.refuse_size(self.scenario, self.network, len(inputs) + 1)
        basis = self._standardised(pooled)
        choose = self._choose_linear if self._linear else self._choose_wavelets
        basis, ridge = yield from choose(basis, rows)
        methods.refuse_size(self.scenario, self.network, basis.size)
        method = yield from methods.method_settings(self.scenario, self.network, basis, ridge, rows)
        return {
            "dimension": basis.size * len(self._targets),
            "basis": basis.as_record(),
            "ridge": ridge,
            "method": method,
            "rows": rows,
            "inputs": inputs,
            "target_ends": np.array([pooled.minimum, pooled.maximum])[:, len(inputs) :],
            "notes": pooled.notes,
        }

    def _refuse_width(self, inputs: int) -> None:
        most = limits.FEATURES - 1 if self._linear else _MOST_WAVELET_INPUTS
        if inputs > most:
            other = "" if self._linear else ', or use features = "linear"'
            raise InputError(
                f"{self._settings.features.capitalize()} features take at most {most:,} inputs, "
                f"but the data has {inputs:,}. List fewer in `columns`{other}."
            )

    def _standardised(self, pooled: ColumnStatistics) -> Basis:
        inputs, targets = slice(-len(self._targets)), slice(-len(self._targets), None)
        # A column that differs only in its last digits is a constant with rounding errors.
        varies = np.sqrt(pooled.variance) > 1e-15 * np.abs(pooled.mean)
        return Basis(
            mean=pooled.mean[inputs],
            trend=trend.standardising(pooled.variance[inputs], varies[inputs]),
            ranges=straight(pooled.minimum[inputs], pooled.maximum[inputs]),
            target_mean=pooled.mean[targets],
            target_scale=np.sqrt(np.where(varies, pooled.variance, 1))[targets],
            wavelet=self._settings.wavelet,
        )

    def _choose_linear(self, basis: Basis, rows: int) -> Inquiry[tuple[Basis, float]]:
        if (ridge := self._settings.ridge or 0.0) >= LEAST_RIDGE_PER_ROW * rows:
            return basis, ridge
        return (yield from trend.decorrelated(basis, rows)), 0.0

    def _choose_wavelets(self, basis: Basis, rows: int) -> Inquiry[tuple[Basis, float]]:
        sums = yield from ask_sums(basis, rows)
        repeats = trend.repeats(sums.gram[1:, 1:] / rows)
        ranges = yield from find_ranges(basis.ranges.low, basis.ranges.high, rows)
        basis = replace(basis, trend=basis.trend[:, ~repeats].copy(), ranges=ranges)
        values = (yield from count_values(ranges, rows)) * basis.trend.any(axis=1)
        levels = self._settings.levels
        basis = basis.with_groups(single_groups(basis, values, levels))
        if levels:  # The search takes long with many features, so refuse them before it.
            methods.refuse_size(self.scenario, self.network, basis.size)
        basis, ridge = yield from choose_wavelets(basis, values, rows, bool(levels))
        if (given := self._settings.ridge) is not None:
            ridge = given if given >= LEAST_RIDGE_PER_ROW * rows else SAFE_RIDGE_PER_ROW * rows
        return basis, ridge

    def _ridge_among(self, facts: Record, situation: Situation) -> float:
        """Each agent carries an equal share of the ridge, and takes it along when it leaves."""
        return float(facts["ridge"] * (situation.present / len(self.network.names)))

    def assess(self, facts: Record, situation: Situation, effort: int) -> Inquiry[Assessment]:
        ridge, tolerance = self._ridge_among(facts, situation), self.scenario.tolerance_in_force
        return (yield from locate_fit(facts, situation, ridge, tolerance))

    def conclude(self, facts: Record, situation: Situation) -> Inquiry[Conclusion]:
        settings = self._settings
        model = Model(
            inputs=facts["inputs"],
            targets=self._targets,
            basis=Basis.from_record(facts["basis"]),
            weights=situation.centre.reshape(len(self._targets), -1).T,
            ridge=self._ridge_among(facts, situation),
            reading=DataSettings(
                names=settings.names, missing=settings.missing, decimal=settings.decimal
            ),
        )
        details = {
            "inputs": model.inputs,
            "targets": model.targets,
            "features": model.basis.size,
            "levels": model.basis.levels,
            "ridge": model.ridge,
            "method": {key: v for key, v in facts["method"].items() if np.isscalar(v)},
        }
        if self._linear:
            details["intercept"] = model.intercept.tolist()
            details["coefficients"] = model.coefficients.T.tolist()
        details |= yield from measure_fit(model, facts)
        details["data"], data_notes = yield from account(self.network.names)
        details["inputs_left_out"] = [model.inputs[place] for place in model.basis.unused_inputs]
        notes = [
            *data_notes,
            *self._model_notes(model, facts["ridge"]),
            *methods.method_notes(self.scenario, facts["method"]),
            *self._error_notes(details),
        ]
        return Conclusion(details, notes, model=model)

    def _model_notes(self, model: Model, ridge: float) -> list[str]:
        basis, given = model.basis, self._settings.ridge
        kind = "linear" if self._linear else f"{basis.wavelet} to level {basis.levels}"
        origin = ""
        if given is None and not self._linear:
            origin = ", chosen by leave-one-out error"
        elif given is not None and given != ridge:
            origin = f", since {given:g} would be lost in rounding"
        if model.ridge != ridge:
            origin += f"; the present agents' share is {model.ridge:.3g}"
        notes = [f"Features: {basis.size:,}, {kind}. Ridge: {ridge:g}{origin}."]
        if len(unused := basis.unused_inputs):
            notes.append(
                "Inputs left out for being constant or restating others: "
                f"{a_few(model.inputs, unused)}."
            )
        if len(close := trend.nearly_dependent(basis)):
            notes.append(
                "Inputs that can hardly be told apart, so that their coefficients hang on the "
                f"data's last digits: {a_few(model.inputs, close)}."
            )
        if self._linear and model.coefficients.size <= _MOST_COEFFICIENTS_SHOWN:
            for place, target in enumerate(model.targets):
                slopes = zip(model.coefficients[:, place], model.inputs, strict=True)
                terms = (f" {'-' if c < 0 else '+'} {abs(c):.6g} {name}" for c, name in slopes if c)
                notes.append(f"{target} = {model.intercept[place]:.6g}{''.join(terms)}")
        return notes

    def _error_notes(self, details: Record) -> list[str]:
        notes = []
        for key, label in (("training", "Training"), ("holdout", "Held-out")):
            if errors := details[f"{key}_rmse"]:
                listed = ", ".join(f"{error:.4g} for {name}" for name, error in errors.items())
                notes.append(f"{label} RMSE: {listed}, over {details[f'{key}_rows']:,} rows.")
        if self._settings.holdout and not details["holdout_rows"]:
            notes.append("No present agent held a row out, so there is no held-out error.")
        return notes
