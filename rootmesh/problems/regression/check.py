"""The closing check: the present agents' ridge fit, from their data and not from their messages."""

import numpy as np

from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.arrays import Floats
from rootmesh.control.review import norm
from rootmesh.problems.base import Assessment, Situation
from rootmesh.problems.regression.features.basis import Basis
from rootmesh.problems.regression.features.trend import involved
from rootmesh.problems.regression.solving import null_space, solve_ridge
from rootmesh.problems.regression.sums import ask_totals
from rootmesh.topologies.names import a_few

_AGENTS_TRIED = 32
"""Those whose predictions are worst on average are then compared row by row."""
_MARGIN = 0.5
"""New inputs can fare a little worse than any training row."""
_EXACTLY_DEPENDENT = 1e-9
"""A combination of features that stays below this in every row has no bearing on the fit."""


def locate_fit(
    facts: Record, situation: Situation, ridge: float, tolerance: float
) -> Inquiry[Assessment]:
    """Weights within the tolerance must also predict within it, in spreads of the target."""
    sums, present = yield from ask_totals()
    if not sums.rows:
        return Assessment(None, flaw="No present agent holds a row. Bring back one that does.")
    weights = solve_ridge(sums.gram, sums.cross, ridge)
    solution = weights.T.ravel()
    centre = situation.centre.reshape(weights.T.shape).T
    residual = norm(sums.cross - sums.gram @ centre - ridge * centre) / situation.present
    if not ridge and (flaw := (yield from _undetermined(facts, sums.gram, weights))):
        return Assessment(solution, residual=residual, flaw=flaw)
    allowed = tolerance * max(1.0, norm(solution))
    if max(norm(situation.centre - solution), situation.disagreement / 2) > allowed:
        return Assessment(solution, residual=residual)

    blocks = yield Ask("estimates")
    estimates = [block["estimates"][own] for block, own in zip(blocks, present, strict=True)]
    errors = np.concatenate(estimates) - solution
    if np.linalg.norm(errors, axis=1).max() > allowed:
        return Assessment(solution, residual=residual)
    errors = errors.reshape(-1, len(weights))
    worst = np.argsort(-np.einsum("ij,ij->i", errors @ sums.gram, errors))[:_AGENTS_TRIED]
    answers = yield Ask("row check", {"weights": weights, "errors": errors[worst].T})
    # The rows' own gradient shows how far rounding in the sums has moved the solution.
    gradient = sum(answer["gradient"] for answer in answers) - ridge * weights
    uncertainty = norm(solve_ridge(sums.gram, gradient, ridge))
    gap, flaw = max(answer["gap"] for answer in answers), None
    if gap > _MARGIN * tolerance:
        flaw = (
            f"The weights are near the solution, but an agent's predictions are still off by "
            f"{gap:.2g} of the target's spread, where {_MARGIN * tolerance:.2g} is allowed. "
            "Run more slots, or raise `ridge` or the tolerance."
        )
    return Assessment(solution, uncertainty, residual, flaw)


def _undetermined(facts: Record, gram: Floats, weights: Floats) -> Inquiry[str | None]:
    """Features that suit all rows can be nearly dependent on those of fewer agents."""
    if not (null := null_space(gram)).size:
        return None
    answers = yield Ask("row check", {"weights": weights, "errors": null})
    if max(answer["gap"] for answer in answers) <= _EXACTLY_DEPENDENT:
        return None
    inputs = a_few(facts["inputs"], involved(Basis.from_record(facts["basis"]), null))
    return (
        f"The present agents' rows can hardly tell these inputs apart: {inputs}. "
        "Bring the other agents back, use fewer `columns`, or set `ridge`."
    )


def row_check(basis: Basis, question: Record, rows: Floats) -> Record:
    """A block's answer: Hᵀ(Y − HW), and the most that the errors in W change a prediction."""
    gradient, gap = np.zeros_like(question["weights"]), 0.0
    for _, features, targets in basis.examples(rows):
        gradient += features.T @ (targets - features @ question["weights"])
        gap = max(gap, float(np.abs(features @ question["errors"]).max()))
    return {"gradient": gradient, "gap": gap}
