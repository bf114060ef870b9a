"""The conductor's half of `pca`."""

from typing import TYPE_CHECKING

import numpy as np

from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.arrays import Floats
from rootmesh.control.review import norm
from rootmesh.data import statistics
from rootmesh.data.duplicates import refuse_duplicates
from rootmesh.data.tables.sources import is_followed, is_piped
from rootmesh.errors import InputError
from rootmesh.problems.base import Assessment, Conclusion, Problem, Situation, Tuning, rounded
from rootmesh.problems.draws import Draws, Occasion, Purpose
from rootmesh.problems.pca import live as pca_live
from rootmesh.problems.pca.rows import covariance_factor
from rootmesh.problems.pca.spectrum import Spectrum, measure_spectrum
from rootmesh.schema.scenario import PcaSettings, Scenario

if TYPE_CHECKING:
    from rootmesh.data.networks.network import Network

_NUDGE = 0.01
_SAFETY = 0.4
_SCALE = 5.0
"""γ = 5 / (gap · t) soon forgets the start, and averaging takes out the noise that it adds."""
_LEAST_GAP = 0.003
_RECENCY = 3.0
_LOADINGS_SHOWN = 6


class PcaProblem(Problem):
    if_stalled = "They may sit on a lesser eigenvector, or two eigenvalues may be nearly equal."

    def __init__(self, scenario: Scenario, network: "Network") -> None:
        super().__init__(scenario, network)
        assert isinstance(scenario.problem, PcaSettings)
        self._settings = settings = scenario.problem
        self._draws = Draws(scenario.seed)
        self.live = is_followed(scenario)
        if settings.covariance is not None and (settings.data is not None or settings.follow):
            raise InputError("A pca problem takes either data or a covariance, not both.")
        if self.live and settings.batch:
            raise InputError("Followed data uses all rows so far in each slot: leave out `batch`.")

    def survey(self) -> Inquiry[Record]:
        settings = self._settings
        facts: Record = {"notes": []}
        if settings.covariance is not None:
            count = len(covariance_factor(settings.covariance, settings.standardize))
            facts["columns"] = settings.columns or [str(n) for n in range(1, count + 1)]
            facts["alike"] = True
            if len(facts["columns"]) != count:
                raise InputError(f"problem.columns must name the covariance's {count} columns.")
        else:
            answers = yield Ask("census")
            if self.live:
                facts["columns"] = _followed_columns(answers)
            else:
                pooled = statistics.pool(answers, self.network.names)
                facts = {"columns": pooled.columns, "notes": pooled.notes}
            yield from refuse_duplicates(answers, self.network.names)
        shape = (settings.components, len(facts["columns"]))
        if shape[0] > shape[1]:
            raise InputError(f"{shape[1]} columns do not have {shape[0]} components.")
        random = self._rng(0).standard_normal(shape)
        reset = _orthonormal(random)
        if self.scenario.algorithm.step is None:
            # A start with no part along the leading eigenvector could never gain one.
            facts["nudge"] = _NUDGE * reset.ravel()
        else:
            reset = _orthonormal(np.vstack([np.ones(shape[1]), random[1:]]))
        facts |= {"dimension": reset.size, "reset": reset.ravel()}
        facts = yield from self.refresh(facts)
        if not self.live and "weights" in facts and not facts["weights"].any():
            raise InputError("Every column is constant, so there is no principal component.")
        return facts

    def refresh(self, facts: Record) -> Inquiry[Record]:
        """Centre and scale by the rows of the present agents."""
        if self._settings.covariance is not None:
            return facts
        answers = [answer for answer in (yield Ask("moments")) if answer["counts"].any()]
        if not answers:
            return facts
        counts, means, squares = (
            np.concatenate([answer[key] for answer in answers])
            for key in ("counts", "means", "squares")
        )
        rows = counts.sum()
        mean = (counts[:, None] * means).sum(axis=0) / rows
        deviation = np.sqrt((squares + counts[:, None] * (means - mean) ** 2).sum(axis=0) / rows)
        varies = deviation > 1e-13 * np.abs(mean)
        scale = np.where(varies & self._settings.standardize, deviation, 1)
        return facts | {
            "mean": mean,
            "weights": varies / scale,
            "rows": int(rows),
            "rows_per_agent": float(rows / len(self.network.names)),
        }

    def assess(self, facts: Record, situation: Situation, effort: int) -> Inquiry[Assessment]:
        components = self._components(situation)
        spectrum = yield from self._spectrum(situation)
        wanted = range(len(components))
        gaps = np.array([spectrum.gap(index) for index in wanted])
        uncertainty = norm(spectrum.residuals[wanted] / np.where(gaps > 0, gaps, np.inf))
        images = (components @ spectrum.vectors.T * spectrum.values) @ spectrum.vectors
        residual = norm(images - np.einsum("ij,ij->i", images, components)[:, None] * components)
        flaw = None
        if (rank := int((spectrum.values > spectrum.rounding).sum())) < len(components):
            flaw = f"The data varies in only {rank} directions. Ask for fewer components."
        elif any(map(spectrum.blurred, wanted)):
            flaw = (
                "The first component is so large that rounding hides the order of the later ones. "
                "Look for wild readings, standardize, or ask for fewer components."
            )
        elif is_piped(self._settings) and not self.scenario.slots:
            ended = all(answer["ended"] for answer in (yield Ask("ended")))
            flaw = None if ended else "Standard input is still open. Close it, or set `slots`."
        return Assessment(spectrum.nearest(components).ravel(), uncertainty, residual, flaw)

    def tune(self, facts: Record, situation: Situation, last: Tuning | None) -> Inquiry[Tuning]:
        """Divide each component's step by the variance left for it, so that units drop out."""
        components = self._components(situation)
        spectrum = yield from self._spectrum(situation)
        variance, remaining, largest = yield from self._remaining(components, situation)
        # An agent that is off the earlier components does not take them out in full.
        leak = remaining[0] * min(1.0, situation.disagreement) ** 2 + spectrum.rounding
        leak = leak * (np.arange(len(components)) > 0)
        gains = 1 / np.where(remaining + leak > 0, remaining + leak, 1)
        settled = variance - np.cumsum(np.insert(spectrum.values, 0, 0))[: len(components)]
        settled = np.minimum(settled, remaining[0])
        shares = [
            spectrum.gap(j) / left for j, left in enumerate(settled) if left > spectrum.rounding
        ]
        stiffness = max(1.0, float(((largest + leak) * gains).max()))
        return Tuning(
            gain=np.repeat([rounded(gain) for gain in gains], components.shape[1]),
            ceiling=rounded(_SAFETY / stiffness),
            scale=rounded(_SCALE / max(_LEAST_GAP, min(shares, default=1.0))),
            bound=4 * len(components) ** 0.5,
            recency=_RECENCY,
        )

    def conclude(self, facts: Record, situation: Situation) -> Inquiry[Conclusion]:
        components = self._components(situation)
        largest = np.take_along_axis(components, np.abs(components).argmax(1)[:, None], 1)
        signs = np.where(largest < 0, -1.0, 1.0)
        lengths = np.linalg.norm(components, axis=1, keepdims=True)
        loadings = signs * components / np.where(lengths > 0, lengths, 1)
        # Each counts only what it adds to those before it, which matters if they are unfinished.
        apart = _orthonormal(loadings)
        answers = yield Ask("products", {"vectors": apart})
        images = np.sum([answer["products"] for answer in answers], axis=0) / situation.present
        variances = np.einsum("ij,ij->i", images, apart)
        total = (yield from self._remaining(components, situation))[0]
        ratios = variances / (total or 1)
        if "rows_per_agent" in facts:  # Rows are weighted as though every agent were present.
            variances *= situation.present / len(self.network.names)
        notes = [
            _described(n, *pair, facts["columns"])
            for n, pair in enumerate(zip(ratios, loadings, strict=True), 1)
        ]
        details = {
            "columns": facts["columns"],
            "components": loadings.tolist(),
            "explained_variance": variances.tolist(),
            "explained_variance_ratio": ratios.tolist(),
        }
        if self._settings.covariance is None:
            account = pca_live.account() if self.live else statistics.account(self.network.names)
            details["data"], data_notes = yield from account
            notes += data_notes
        orientation = np.repeat(signs, components.shape[1])
        return Conclusion(details, notes, orientation)

    def _components(self, situation: Situation) -> Floats:
        return situation.centre.reshape(self._settings.components, -1)

    def _rng(self, slot: int) -> np.random.Generator:
        return self._draws.stream(Occasion(Purpose.SETUP, slot))

    def _spectrum(self, situation: Situation) -> Inquiry[Spectrum]:
        rng = self._rng(situation.slot + 1)
        return (yield from measure_spectrum(self._components(situation), situation.present, rng))

    def _remaining(
        self, components: Floats, situation: Situation
    ) -> Inquiry[tuple[float, Floats, Floats]]:
        """The total variance, and that left for each component: its mean, and the most anywhere."""
        answers = yield Ask("remaining", {"vectors": _orthonormal(components)})
        variance, sizes = (
            np.sum([answer[key] for answer in answers], axis=0) / situation.present
            for key in ("variance", "sizes")
        )
        return float(variance), sizes, np.max([answer["largest"] for answer in answers], axis=0)


def _orthonormal(rows: Floats) -> Floats:
    """Gram-Schmidt: each row keeps its direction, less those before it."""
    basis, triangle = np.linalg.qr(rows.T)
    return np.asarray((basis * np.where(triangle.diagonal() < 0, -1, 1)).T)


def _followed_columns(answers: list[Record]) -> list[str]:
    headers = {tuple(name.casefold() for name in answer["columns"]) for answer in answers}
    if len(headers) > 1:
        raise InputError("The followed files have different columns. List them in `columns`.")
    return list(answers[0]["columns"])


def _described(number: int, ratio: float, loadings: Floats, columns: list[str]) -> str:
    order = np.argsort(-np.abs(loadings), kind="stable")[:_LOADINGS_SHOWN]
    shown = ", ".join(f"{columns[column]} {loadings[column]:+.2f}" for column in order)
    more = ", …" if len(columns) > _LOADINGS_SHOWN else "."
    return f"Component {number} explains {ratio:.1%} of the variance: {shown}{more}"
