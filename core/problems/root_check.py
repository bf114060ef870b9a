"""Locating the root near the agents by probing, so that the verdict need not trust the run.

Secants give a Jacobian, which must be stable. Observations at the centre give a Newton step and
its standard error, and are added to until the case is clear. Last, the function must change sign
around the agents, which a function that merely flattens out does not.
"""

import numpy as np

from rootmesh.core.orders import Inquiry
from rootmesh.core.problems.base import Assessment, Situation
from rootmesh.core.problems.probing import Prober, Slopes, careful, measure_slopes, standard_error
from rootmesh.core.review import norm
from rootmesh.topologies.arrays import Floats

_GROUPS = 16
_DIRECTIONS = 24
_LEAST_EFFORT = 64
_BRACKET = 1.25

_NOT_FINITE = "The function is not finite near the agents. Check its domain, or start elsewhere."
_REPELS = (
    "The function drives the agents away from here. Check its sign: x moves along a root "
    "function, so for a cost it must return minus the gradient."
)
_NO_ROOT = (
    "The mean function does not change sign near the agents, so it may have no root, or the cost "
    "no minimum. If it has one far away, start nearer to it."
)


def locate_root(situation: Situation, tolerance: float, effort: int) -> Inquiry[Assessment]:
    centre, effort = situation.centre, max(effort, _LEAST_EFFORT)
    scale = max(1.0, norm(centre))
    allowed = tolerance * scale
    prober = yield from careful(situation, allowed)
    repeats = 1 + effort // (100 * _GROUPS)
    samples = (yield from prober.means(centre, _GROUPS, repeats))[:, 0]
    if not np.isfinite(samples).all():
        return Assessment(None, residual=np.nan, flaw=_NOT_FINITE)
    residual = samples.mean(axis=0)
    radius = max(allowed, 1e-6 * scale)  # Narrower secants drown in rounding.
    slopes = yield from measure_slopes(prober, residual, radius, scale, _DIRECTIONS, effort // 8)
    if not slopes.finite:
        return Assessment(None, residual=norm(residual), flaw=_NOT_FINITE)
    if not slopes.stable and not slopes.noisy:
        return Assessment(None, residual=norm(residual), flaw=_REPELS, repelling=True)

    room = allowed - situation.disagreement
    while True:
        steps, left = slopes.newton(samples)
        step, uncertainty = steps.mean(axis=0), standard_error(steps)
        unsettled = abs(norm(step) - room) < 3 * uncertainty and 8 * uncertainty > allowed
        if not unsettled or room <= 0 or 2 * repeats * _GROUPS > effort:
            break
        more = yield from prober.means(centre, _GROUPS, repeats, first=repeats * _GROUPS)
        samples, repeats = (samples + more[:, 0]) / 2, 2 * repeats

    residual = samples.mean(axis=0)
    if slopes.noisy:
        return Assessment(centre + step, max(uncertainty, norm(step), allowed), norm(residual))
    rounding = 1e-8 * (norm(slopes.images) * slopes.radius + norm(residual))
    if not slopes.images.any() or norm(left.mean(axis=0)) > 4 * standard_error(left) + rounding:
        return Assessment(None, residual=norm(residual), flaw=_NO_ROOT)
    if norm(step) + uncertainty <= allowed:
        if not _axes_point_inwards(slopes, residual):
            return Assessment(None, residual=norm(residual), flaw=_NO_ROOT)
        reach = _BRACKET * radius
        if norm(step) > 1e-6 * reach:
            push, doubt = yield from _push_back(prober, slopes, step, reach, repeats)
            if push < -2 * doubt:
                # A flat root lies farther off than its Newton step says.
                return Assessment(centre + 2 * reach * step / norm(step), reach, norm(residual))
            if push <= 1.5 * doubt:
                uncertainty = max(uncertainty, allowed)
    return Assessment(centre + step, uncertainty, norm(residual))


def _axes_point_inwards(slopes: Slopes, residual: Floats) -> bool:
    """Whether, from both ends of each secant, Newton's step leads back towards the centre."""
    if not slopes.whole:
        return True
    middle, half = residual + slopes.bends, slopes.radius * slopes.images
    ahead, behind = (np.diag(slopes.newton(middle + side)[0]) for side in (half, -half))
    # Along a line of roots the function is flat, and says nothing either way.
    sloped = np.diag(slopes.newton(slopes.images)[0]) < -0.999
    return bool(((ahead < 0) & (behind > 0))[sloped].all())


def _push_back(
    prober: Prober, slopes: Slopes, step: Floats, reach: float, repeats: int
) -> Inquiry[tuple[float, float]]:
    """The weaker inward push at `reach` along the step and against it, and its standard error."""
    centre, outwards = prober.situation.centre, np.outer([1, -1], step / norm(step))
    means = yield from prober.means(centre + reach * outwards, _GROUPS, repeats)
    pushes = [-slopes.newton(means[:, end])[0] @ outwards[end] for end in range(2)]
    weaker = min(pushes, key=np.mean)
    return float(weaker.mean()), standard_error(weaker[:, None])
