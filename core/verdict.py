"""Whether the agents found the solution, and if not, why and what to change.

Agreement proves nothing, so `converged` needs the problem's own check to place the solution within
the tolerance of every agent.
"""

import math
from dataclasses import dataclass
from typing import Literal

from rootmesh.core import trace
from rootmesh.core.orders import Inquiry
from rootmesh.core.problems.base import Assessment, Problem, Situation
from rootmesh.core.progress import Progress
from rootmesh.core.review import Review, distances_from, norm
from rootmesh.topologies.arrays import Floats

Cause = Literal[
    "converged",
    "diverged",
    "interrupted",
    "split",
    "still truncating",
    "no solution here",
    "unconfirmed",
    "disagreeing",
    "still moving",
    "stalled",
    "too noisy",
]

_BLOWN_UP = 1e12
REPELLED = 1e6
"""Estimates count as diverged when they have grown by these factors."""
_STUCK = 1e-4
_STUCK_AFTER = 1000


@dataclass(frozen=True)
class Verdict:
    cause: Cause
    reason: str
    assessment: Assessment | None = None
    error: float | None = None
    """The farthest agent's distance from the solution, going by the check."""
    stuck: bool = False

    @property
    def final(self) -> bool:
        """Whether a run without `slots` should end, as more of them would change nothing."""
        return self.stuck or self.name != "unconverged"

    @property
    def name(self) -> str:
        return self.cause if self.cause in ("converged", "diverged") else "unconverged"


def overflowed(slot: int) -> Verdict:
    return Verdict("diverged", f"An estimate stopped being finite in slot {slot:,}. {_CURB}")


def interrupted(slot: int) -> Verdict:
    return Verdict("interrupted", f"The run was stopped after slot {slot:,}, and is not checked.")


_CURB = "Leave out the [algorithm] table, and check the sign of any function of yours."


def growth(progress: Progress, review: Review) -> float:
    assert progress.trace is not None
    start = progress.trace[0, trace.COLUMNS.index("disagreement")]
    return review.reach / max(1.0, start + norm(trace.centres(progress.trace)[0]))


def judge(
    problem: Problem, progress: Progress, review: Review, situation: Situation, effort: int
) -> Inquiry[Verdict]:
    assert progress.facts is not None
    grown = growth(progress, review)
    if not review.reach < 1e100:
        return Verdict("diverged", f"The estimates have grown beyond 1e100. {_CURB}")
    if (parts := progress.membership.parts) > 1:
        return Verdict(
            "split",
            f"The present agents are split into {parts} parts that cannot all hear each other. "
            "Restore the links or agents between them, or use a better connected network.",
        )
    found = yield from problem.assess(progress.facts, situation, effort)
    error, allowed = None, 0.0
    if found.solution is not None:
        error, _ = yield from distances_from(found.solution)
        allowed = problem.scenario.tolerance_in_force * max(1.0, norm(found.solution))
        sure = error + found.uncertainty <= allowed and 2 * found.uncertainty <= allowed
        if sure and found.flaw is None and review.levels_agree:
            reason = f"Every agent is within about {error:.3g} of the solution"
            return Verdict("converged", f"{reason}; {allowed:.3g} is allowed.", found, error)
    if grown > (REPELLED if found.repelling else _BLOWN_UP):
        return Verdict("diverged", f"The estimates have grown to {review.reach:.3g}. {_CURB}")
    cause, reason = _diagnose(problem, progress, review, found, error, allowed)
    stuck = cause == "stalled" and progress.slot >= _STUCK_AFTER
    if stuck and found.solution is not None:
        stuck = _headway(progress, review, found.solution) < _STUCK
    undefined = progress.slot >= _STUCK_AFTER and math.isnan(found.residual)
    return Verdict(cause, reason, found, error, stuck or undefined)


def _halfway(progress: Progress) -> Floats:
    assert progress.trace is not None
    row = int(progress.trace[:, 0].searchsorted(progress.slot / 2, "right")) - 1
    return progress.trace[max(0, row), :]


def _headway(progress: Progress, review: Review, solution: Floats) -> float:
    """How far the centre moved in the run's second half, as a share of the way still to go."""
    kept = trace.coordinates(len(solution))
    moved = norm(review.centre[kept] - _halfway(progress)[len(trace.COLUMNS) :])
    return moved / (norm((review.centre - solution)[kept]) or 1.0)


def _diagnose(
    problem: Problem,
    progress: Progress,
    review: Review,
    found: Assessment,
    error: float | None,
    allowed: float,
) -> tuple[Cause, str]:
    stepped = problem.scenario.algorithm.step is not None
    longer = "Run more slots" + (", or leave out algorithm.step." if stepped else ".")
    halfway = _halfway(progress)
    if not review.levels_agree or review.level > halfway[trace.COLUMNS.index("truncations")]:
        advice = found.flaw or f"{longer} If they go on, check the function's sign."
        return "still truncating", f"Truncations have not stopped ({review.level} so far). {advice}"
    if found.solution is None or error is None:
        return "no solution here", found.flaw or "The check found no solution near the agents."
    if found.flaw is not None:
        return "unconfirmed", found.flaw
    off = f"about {error:.3g} from the solution, where {allowed:.3g} is allowed"
    distance = norm(review.centre - found.solution)
    if review.disagreement > max(allowed / 2, distance):
        return "disagreeing", (
            f"The agents still disagree by {review.disagreement:.2g}, and the farthest is {off}. "
            f"{longer} A better connected network also helps."
        )
    if distance < 2 * found.uncertainty or error <= allowed:
        return "too noisy", (
            f"The agents are {off}, but noise leaves that unsure by {found.uncertainty:.2g}. "
            "Run more slots or raise the tolerance."
        )
    if _headway(progress, review, found.solution) > 0.1:
        return "still moving", f"The agents are still moving, and are {off}. {longer}"
    advice = "Leave out algorithm.step or raise its scale." if stepped else problem.if_stalled
    return "stalled", f"The agents have all but stopped {off}. {advice}"
