"""Locating the root near the agents by probing, so that the verdict need not trust the run.

The Jacobian must be stable. Newton's method then places the solution, with more observations
until the case is clear. Last, the function must push back from all sides of it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rootmesh.arrays import Floats, applied, norm, ratio
from rootmesh.problems.root import krylov
from rootmesh.problems.root.accuracy import SHARE_OF_WAY, distances
from rootmesh.problems.root.check import crossing
from rootmesh.problems.root.check.crossing import Anchor, Shape
from rootmesh.problems.root.probing import EPSILON, significant, standard_error
from rootmesh.problems.root.site import CLEAR, Care, Site
from rootmesh.problems.root.slopes import LEVEL, Line, measure_slopes
from rootmesh.problems.tolerance import ERRORS, Assessment, Tolerance, Wanted, standing
from rootmesh.queries.base import Inquiry
from rootmesh.schema import limits

GROUPS = 16
CARE = Care(GROUPS, observations=256, unbiased=True)
_NEWTON_STEPS = 30
_HOPELESS = 10.0
"""Tolerances. From this far off, no closer look would pass."""
_OVERSHOOT = 8
"""A flat root lies several Newton steps away."""
_REACHABLE_ERRORS = 4.0
"""A distance is out of reach if the longest run leaves it under this many standard errors."""
_MOST_DIRECTIONS = 256
_MISS = 1e-4
"""The chance that the randomized test misses a flat or unstable direction."""

NOT_FINITE = (
    "The function is not finite near the agents. Set algorithm.start to a point well inside its "
    "domain."
)
_WRONG_SIGN = (
    "The function drives the agents away from here, however far they go. Check its sign: x moves "
    "along a root function, so for a cost it must return minus the gradient."
)
_UNSTABLE = (
    "The function leads away from here in some direction, as it does at a saddle, at a maximum or "
    "on the edge of a plateau. If the agents have come to rest, start them elsewhere."
)
_NO_ROOT = (
    "The mean function does not cross zero near the agents, so it may have no root, or the cost "
    "no minimum. If it has one far away, start nearer to it."
)
_FADED = (
    "The mean function has faded to zero along one direction without crossing it, as on a plateau "
    "where a model saturates. Start elsewhere, or add a small penalty on the size of x."
)
_UNSEEN = (
    "The mean function is nearly zero here, but was not seen to cross zero within the tolerance. "
    "It may be very flat, or have no root. Run more slots, or allow more with `within`."
)
_CURVED = (
    "The mean function is level along a curve here, so the model is degenerate or has more "
    "parameters than the data can fix. Start elsewhere, or add a small penalty on the size of x."
)
_FLAWS = {Shape.FADED: _FADED, Shape.CURVED: _CURVED, Shape.UNSEEN: _UNSEEN}
_UNRESOLVED = (
    "The slopes spread too widely for the check to rule out a flat or unstable direction among so "
    "many. Scale x so that they are more alike, or add a small penalty on the size of x."
)


@dataclass(frozen=True)
class Demands:
    """What the scenario asks of the check. Efforts are observations for each agent."""

    wanted: Wanted
    by_scatter: bool
    whole: bool
    start: Floats
    least_effort: int
    most_effort: int


@dataclass(frozen=True)
class _Model:
    """The function near the agents. Its operators are matrices, or diagonals as vectors."""

    jacobian: Floats
    newton: Floats
    solve: Callable[[Floats], Inquiry[Floats]]
    lines: list[Line]
    unstable: Floats | None
    noisy: bool
    confirm: Callable[[Anchor, Floats], Inquiry[str | None]] | None = None


def locate_root(site: Site, demands: Demands) -> Inquiry[Assessment]:
    residual = norm(site.residual)
    model = yield from (_whole if demands.whole else _sampled)(site, demands.most_effort // 8)
    if model is None:
        return Assessment(None, residual=residual, flaw=NOT_FINITE)
    if model.unstable is not None and not model.noisy:
        repels = yield from _repels(site, model.unstable)
        return Assessment(None, 0.0, residual, _WRONG_SIGN if repels else _UNSTABLE, repels)
    if not model.jacobian.any() or _pushed_along_a_level(site, model):
        return Assessment(None, residual=residual, flaw=_NO_ROOT)

    step = yield from model.solve(site.residual)
    anchor = Anchor(site, site.centre, site.samples, site.centre + step, 1)
    found = yield from _assessed(anchor, model, demands)
    # Scatter that vanishes at the solution shows as such only from close by.
    far = (np.abs(step) > _HOPELESS * SHARE_OF_WAY * site.request.way).any()
    if (
        far
        and not demands.least_effort
        and (yield from standing(found, _benefit_of_doubt(site))).excess > _HOPELESS
    ):
        if (yield from _pushes_on(site, model, step)):
            return Assessment(None, residual=residual, flaw=_NO_ROOT)
        return found
    anchor = yield from _refined(anchor, model)
    found = yield from _assessed(anchor, model, demands)
    while not site.exact and (yield from _needs_more(found, anchor, demands)):
        more = yield from site.prober.means(
            anchor.point, GROUPS, anchor.repeats, anchor.repeats * GROUPS
        )
        samples = (anchor.samples + more[:, 0]) / 2
        solution = anchor.point + (yield from model.solve(samples.mean(axis=0)))
        anchor = Anchor(site, anchor.point, samples, solution, 2 * anchor.repeats)
        found = _placed(found, anchor, model)
    if model.noisy:
        return replace(found, uncertainty=max(found.uncertainty, norm(step)), noisy=True)
    if (yield from standing(found)).excess > 1:
        return found
    return (yield from _confirmed(found, anchor, model, demands.start))


def _whole(site: Site, effort: int) -> Inquiry[_Model | None]:
    if (slopes := (yield from measure_slopes(site, effort, local=True))) is None:
        return None

    def solve(residual: Floats) -> Inquiry[Floats]:
        yield from ()
        return applied(slopes.newton, residual)

    return _Model(
        slopes.jacobian, slopes.newton, solve, slopes.lines(), slopes.unstable, slopes.noisy
    )


def _sampled(site: Site, effort: int) -> Inquiry[_Model | None]:
    """If GMRES cancels all but δ/√n of a random target with stable slopes alone, then a flat or
    unstable direction must have had a part of under δ in that target, which has a chance of δ."""
    if (scales := (yield from krylov.measure_scales(site, effort))) is None:
        return None
    rows, columns, count = scales.rows, scales.columns, len(site.centre)
    target = np.random.Generator(np.random.Philox(site.prober.slot)).standard_normal(count)
    unexplained = _MISS / np.sqrt(count)
    if (space := (yield from krylov.span(scales, target, _MOST_DIRECTIONS, unexplained))) is None:
        return None

    def solve(residual: Floats) -> Inquiry[Floats]:
        found = yield from krylov.span(
            scales, residual / rows, _MOST_DIRECTIONS, 1e-2 * min(1, flattest)
        )
        return columns * (np.nan if found is None else found.solved.step)

    def confirm(anchor: Anchor, doubts: Floats) -> Inquiry[str | None]:
        if space.solved.unexplained > unexplained:
            return _UNRESOLVED
        # An equation that has faded is lopsided over the range in which its root may lie.
        reach = np.maximum(
            4 * doubts + 2 * np.abs(anchor.solution - anchor.point), site.request.bounds()[1]
        )
        offsets = reach * krylov.random_signs(site.prober.slot, (4, count))
        odd, even = yield from site.prober.secants(anchor.solution, offsets, site.groups)
        bend = np.linalg.norm(significant(even, 0 if site.cancels else CLEAR), axis=0)
        straight = bend <= np.linalg.norm(odd.mean(axis=0), axis=0) / 2 + 100 * site.rounding
        return None if straight.all() else _UNSEEN

    flattest, valley = space.flattest
    typical = norm(space.solved.step) / norm(target)
    unstable = None if space.unstable is None else space.unstable * columns
    lines = [Line(valley * columns, valley / rows, flattest, LEVEL, rows)] if flattest else []
    return _Model(
        -rows / columns, typical * columns / rows, solve, lines, unstable, scales.noisy, confirm
    )


def _repels(site: Site, direction: Floats) -> Inquiry[bool]:
    """Whether the function pushes outwards on both sides, far beyond where the agents have been."""
    far = direction / np.max(np.abs(direction) / site.request.size) * np.array([[4], [64], [1024]])
    means = yield from site.prober.means(site.centre + np.vstack([far, -far]), site.groups)
    main = np.argmax(np.abs(far[0]) / site.request.size)
    return bool((means.mean(axis=0)[:, main] * np.r_[far[:, main], -far[:, main]] > 0).all())


def _pushed_along_a_level(site: Site, model: _Model) -> bool:
    return any(
        significant(site.samples @ line.weights, CLEAR)
        > 100 * site.rounding @ np.abs(line.weights)
        + 1e-6 * np.abs(site.residual) @ np.abs(line.weights)
        for line in model.lines
        if not line.slope
    )


def _pushes_on(site: Site, model: _Model, step: Floats) -> Inquiry[bool]:
    """Whether the function still pushes the same way, well beyond Newton's step."""
    if not significant(applied(model.newton, site.samples), CLEAR).any():
        return False
    beyond = (yield from site.prober.means(site.centre + _OVERSHOOT * step, len(site.samples)))[
        :, 0
    ]
    steps = applied(model.newton, beyond) * np.sign(step)
    return bool(significant(steps, CLEAR).any() and (steps.mean(axis=0) >= 0).all())


def _refined(anchor: Anchor, model: _Model) -> Inquiry[Anchor]:
    """Newton's steps with the same Jacobian, until they are lost in noise or stop shrinking."""
    site = anchor.site
    least = EPSILON * np.maximum(np.abs(site.centre), site.request.way) + applied(
        np.abs(model.newton), site.rounding
    )
    units = np.abs(anchor.solution - anchor.point) + least
    for _ in range(_NEWTON_STEPS):
        step, doubts = (
            anchor.solution - anchor.point,
            standard_error(applied(model.newton, anchor.samples)),
        )
        if (np.abs(step) <= 3 * doubts + 2 * least).all():
            break
        samples = (yield from site.prober.means(anchor.solution, 2 if site.exact else GROUPS))[:, 0]
        if not np.isfinite(samples).all():
            break
        following = yield from model.solve(samples.mean(axis=0))
        units = np.maximum(units, np.abs(step) + doubts)
        if not ratio(np.abs(following), units).max() < 0.95 * ratio(np.abs(step), units).max():
            break
        anchor = Anchor(site, anchor.solution, samples, anchor.solution + following, 1)
    return anchor


def _assessed(anchor: Anchor, model: _Model, demands: Demands) -> Inquiry[Assessment]:
    site, tolerance = anchor.site, demands.wanted.around(anchor.solution)
    if demands.by_scatter:
        residual = anchor.samples.mean(axis=0)
        allowed = yield from distances(site, anchor.point, model.jacobian, model.newton, residual)
        noise = norm(applied(model.newton, anchor.samples).std(axis=0, ddof=1))
        if site.cost_noise:  # The check's differences are free of it, but the run's are not.
            noise = max(noise, norm(allowed.coordinates) / np.sqrt(site.prober.present))
        reachable = _REACHABLE_ERRORS * noise / np.sqrt(limits.OPEN_ENDED_SLOTS) <= tolerance.radius
        unmoved = ~(model.newton.any(axis=1) if model.newton.ndim == 2 else model.newton != 0)
        tolerance = Tolerance(
            radius=tolerance.radius if reachable else np.inf,
            coordinates=np.where(unmoved, tolerance.radius, allowed.coordinates),
            equations=allowed.equations,
            jacobian=model.jacobian,
        )
    return _placed(
        Assessment(None, residual=norm(site.residual), tolerance=tolerance), anchor, model
    )


def _placed(found: Assessment, anchor: Anchor, model: _Model) -> Assessment:
    doubts = standard_error(applied(model.newton, anchor.samples))
    return replace(
        found,
        solution=anchor.solution,
        uncertainty=norm(doubts),
        doubts=doubts,
        equation_doubts=standard_error(anchor.samples),
    )


def _benefit_of_doubt(site: Site) -> float:
    """Standard errors to take off, so that noise alone seldom puts any coordinate too far out."""
    return -ERRORS - float(np.sqrt(2 * np.log(len(site.centre))))


def _needs_more(found: Assessment, anchor: Anchor, demands: Demands) -> Inquiry[bool]:
    spent = anchor.repeats * GROUPS
    if 2 * spent > demands.most_effort or len(anchor.samples) < GROUPS:
        return False
    if 2 * spent <= demands.least_effort:
        return True
    now = yield from standing(found)
    if now.excess <= 1:  # The error bars should show the run's error, not the check's.
        return now.noise > now.offset / 2 and 2 * spent <= anchor.site.prober.slot
    hopeful = (yield from standing(found, _benefit_of_doubt(anchor.site))).excess <= 1
    return hopeful and now.noise * np.sqrt(spent / demands.most_effort) < 1


def _confirmed(
    found: Assessment, anchor: Anchor, model: _Model, start: Floats
) -> Inquiry[Assessment]:
    assert found.tolerance is not None and found.doubts is not None
    if model.confirm and (flaw := (yield from model.confirm(anchor, found.doubts))):
        return replace(found, flaw=flaw)
    room = 1 - (yield from standing(found, 0)).excess
    allowed = found.tolerance.by_coordinate(len(start))
    # What Newton's steps had yet to cover, and the bias of a cost's differences.
    slack = (
        np.abs(anchor.solution - anchor.point) * anchor.site.exact
        + 0.01 * allowed * anchor.site.request.cost
    )
    slack += 10 * applied(np.abs(model.newton), anchor.site.rounding)
    for line in model.lines:
        reach = found.tolerance.along(line.direction) * max(room, 0.5)
        seen = yield from crossing.cross(anchor, line, reach, start)
        if seen.shape in _FLAWS:
            return replace(found, flaw=_FLAWS[seen.shape])
        share = ratio(np.abs(line.direction), allowed)
        extent = np.inf if seen.shape is Shape.FLAT else seen.distance * np.abs(line.direction)
        slack = np.maximum(slack, np.where(share > 1e-3 * share.max(), extent, 0))
    return replace(found, slack=slack)
