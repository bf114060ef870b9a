"""The closing check: the present agents' ridge fit, from their data and not from their messages."""

import numpy as np

from rootmesh.arrays import Floats, norm
from rootmesh.problems.base import Situation
from rootmesh.problems.regression.local import LocalRegression
from rootmesh.problems.regression.settings import RegressionFacts
from rootmesh.problems.regression.solving import null_space, solve_ridge
from rootmesh.problems.regression.totals import ask_totals
from rootmesh.problems.regression.trend import involved
from rootmesh.problems.tolerance import Assessment
from rootmesh.queries.base import Greatest, Inquiry, Sum, ask
from rootmesh.queries.estimates import Estimates
from rootmesh.topologies.names import a_few

_AGENTS_TRIED = 32
"""Those whose predictions are worst on average are then compared row by row."""
_MARGIN = 0.5
"""The share of the tolerance allowed on training rows, since new inputs can fare worse."""
_EXACTLY_DEPENDENT = 1e-9
"""A combination of features that stays below this in every row has no bearing on the fit."""


class _Gradient(Sum[LocalRegression, Floats], frozen=True):
    """Hᵀ(Y − HW)."""

    weights: Floats

    def terms(self, local: LocalRegression) -> Floats:
        gradient = np.zeros((1, *self.weights.shape))
        for _, features, targets in local.basis.examples(local.pooled_rows()):
            gradient += features.T @ (targets - features @ self.weights)
        return gradient


class _PredictionGap(Greatest[LocalRegression, Floats], frozen=True):
    """The most that any of these errors in W changes the prediction of any row."""

    errors: Floats

    def terms(self, local: LocalRegression) -> Floats:
        pieces = local.basis.examples(local.pooled_rows())
        return np.array([0.0, *(np.abs(features @ self.errors).max() for _, features, _ in pieces)])


def locate_fit(
    facts: RegressionFacts, situation: Situation, ridge: float, tolerance: float
) -> Inquiry[Assessment]:
    """Weights within the tolerance must also predict within it, in spreads of the target."""
    sums = yield from ask_totals()
    if not sums.rows:
        return Assessment(None, flaw="No present agent holds a row. Bring back one that does.")
    weights = solve_ridge(sums.gram, sums.cross, ridge)
    solution = weights.T.ravel()
    centre = situation.centre.reshape(weights.T.shape).T
    residual = norm(sums.cross - sums.gram @ centre - ridge * centre) / situation.present
    if not ridge and (flaw := (yield from _undetermined(facts, sums.gram))):
        return Assessment(solution, residual=residual, flaw=flaw)
    allowed = tolerance * max(1.0, norm(solution))
    if max(norm(situation.centre - solution), situation.disagreement / 2) > allowed:
        return Assessment(solution, residual=residual)

    errors = np.concatenate((yield from ask(Estimates()))) - solution
    if np.linalg.norm(errors, axis=1).max() > allowed:
        return Assessment(solution, residual=residual)
    errors = errors.reshape(-1, len(weights))
    worst = np.argsort(-np.einsum("ij,ij->i", errors @ sums.gram, errors))[:_AGENTS_TRIED]
    # The rows' own gradient shows how far rounding in the sums has moved the solution.
    gradient = (yield from ask(_Gradient(weights))) - ridge * weights
    uncertainty = norm(solve_ridge(sums.gram, gradient, ridge))
    gap, flaw = (yield from ask(_PredictionGap(errors[worst].T))), None
    if gap > _MARGIN * tolerance:
        flaw = (
            f"The weights are near the solution, but an agent's predictions are still off by "
            f"{gap:.2g} of the target's spread, where {_MARGIN * tolerance:.2g} is allowed. "
            "Run more slots, or raise `ridge` or the tolerance."
        )
    return Assessment(solution, uncertainty, residual, flaw)


def _undetermined(facts: RegressionFacts, gram: Floats) -> Inquiry[str | None]:
    """Features that suit all rows can be nearly dependent on those of fewer agents."""
    if not (null := null_space(gram)).size:
        return None
    if (yield from ask(_PredictionGap(null))) <= _EXACTLY_DEPENDENT:
        return None
    inputs = a_few(facts.inputs, involved(facts.basis, null))
    return (
        f"The present agents' rows can hardly tell these inputs apart: {inputs}. "
        "Bring the other agents back, use fewer `columns`, or set `ridge`."
    )
