"""Locating the root near the agents by probing, so that the verdict need not trust the run.

Secants give a Jacobian, which must be stable. Observations at the centre give a Newton step and
its standard error, and are added to until the case is clear. Last, the function must change sign
around the agents, which a function that merely flattens out does not.
"""

from dataclasses import dataclass, replace

import numpy as np

from rootmesh.core.orders import Inquiry
from rootmesh.core.problems.base import Assessment, Situation
from rootmesh.core.problems.probing import (
    WHOLE_JACOBIAN_UP_TO,
    Depth,
    Prober,
    Slopes,
    careful,
    measure_slopes,
    standard_error,
)
from rootmesh.core.review import norm
from rootmesh.topologies.arrays import Bools, Floats

_GROUPS = 16
_DIRECTIONS = 24
_MOST_DIRECTIONS = 240
_MOST_KRYLOV_FLOATS = 4_000_000
_FLATTEST = 1e-7
"""The search for flat directions goes on until one this flat, next to the steepest, would show."""
_BRACKET = 1.25
_OVERSHOOT = 8
"""A flat root lies several Newton steps away."""
_CLOSER_LOOKS = 3
_NARROWEST = 1e-6
"""Narrower secants drown in rounding."""
_ALONG_A_LINE = np.array([0.25, 0.5, 0.75, 0.99, 2.0])
"""Shares of the way to the origin. None is 1, as a function may have a pole there."""

_NOT_FINITE = (
    "The function is not finite near the agents. Set algorithm.reset, where they start and where "
    "truncations put them, to a point well inside its domain."
)
_REPELS = (
    "The function drives the agents away from here. Check its sign: x moves along a root "
    "function, so for a cost it must return minus the gradient."
)
_NO_ROOT = (
    "The mean function does not change sign near the agents, so it may have no root, or the cost "
    "no minimum. If it has one far away, start nearer to it."
)
_FADED = (
    "The mean function has faded to zero along one direction without changing sign, so it may "
    "have no root, or the cost no minimum. A small penalty on the size of x gives it one."
)
_UNCONFIRMED = (
    "The mean function is nearly zero here, but was not seen to change sign within the tolerance. "
    "It may be very flat, or have no root. Run more slots, or raise the tolerance."
)


@dataclass(frozen=True)
class Effort:
    """Observations per agent at the centre. The check starts with `least` and doubles it."""

    least: int
    most: int


def locate_root(situation: Situation, tolerance: float, effort: Effort) -> Inquiry[Assessment]:
    scale = max(1.0, norm(situation.centre))
    allowed = tolerance * scale
    radius = max(allowed, _NARROWEST * scale)
    depth, dimension = Depth(_DIRECTIONS), len(situation.centre)
    found = yield from _locate(situation, allowed, radius, effort, depth)
    if dimension <= WHOLE_JACOBIAN_UP_TO or found.solution is None or found.flaw:
        return found
    if norm(found.solution - situation.centre) + found.uncertainty > allowed:
        return found
    # A few directions can show that the root is far, but not that it is near.
    most = max(_DIRECTIONS, min(_MOST_DIRECTIONS, _MOST_KRYLOV_FLOATS // dimension))
    return (
        yield from _locate(situation, allowed, radius, effort, Depth(most, _FLATTEST * allowed))
    )


def _locate(
    situation: Situation, allowed: float, radius: float, effort: Effort, depth: Depth
) -> Inquiry[Assessment]:
    first, confirmed = yield from _inspect(situation, allowed, radius, effort, depth)
    found = first
    # In a curved valley, wide secants can miss a root that narrower ones around it show.
    for _ in range(_CLOSER_LOOKS):
        if confirmed or found.solution is None or radius < 8 * found.uncertainty:
            break
        if norm(found.solution - situation.centre) > allowed:
            break
        radius /= 4
        closer = replace(situation, centre=found.solution, disagreement=0.0)
        found, confirmed = yield from _inspect(closer, min(allowed, radius), radius, effort, depth)
    if confirmed or first.solution is None:
        return replace(found, residual=first.residual)
    if norm(first.solution - situation.centre) + first.uncertainty > allowed:
        return first
    return replace(first, flaw=_UNCONFIRMED)


def _inspect(
    situation: Situation, allowed: float, radius: float, effort: Effort, depth: Depth
) -> Inquiry[tuple[Assessment, bool]]:
    """Newton's estimate of the root, and whether a change of sign confirms it within `allowed`."""
    centre = situation.centre
    prober = yield from careful(situation, radius)
    repeats = 1 + effort.least // _GROUPS
    samples = (yield from prober.means(centre, _GROUPS, repeats))[:, 0]
    residual = samples.mean(axis=0)

    def flawed(flaw: str) -> tuple[Assessment, bool]:
        return Assessment(None, 0.0, norm(residual), flaw, repelling=flaw is _REPELS), False

    if not np.isfinite(residual).all():
        return flawed(_NOT_FINITE)
    widest = max(1.0, norm(centre))
    slopes = yield from measure_slopes(prober, residual, radius, widest, depth, effort.most // 8)
    if not slopes.finite:
        return flawed(_NOT_FINITE)
    if not slopes.stable and not slopes.noisy:
        return flawed(_REPELS)

    room = allowed - situation.disagreement
    while True:
        steps, left = slopes.newton(samples)
        step, uncertainty = steps.mean(axis=0), standard_error(steps)
        unsettled = abs(norm(step) - room) < 3 * uncertainty and 8 * uncertainty > allowed
        # A clear case gets a little more too, if noise is all that its error would show.
        blurred = 2 * uncertainty > norm(step) + situation.disagreement
        if 2 * repeats * _GROUPS > effort.most * (1 if unsettled and room > 0 else blurred / 8):
            break
        more = yield from prober.means(centre, _GROUPS, repeats, first=repeats * _GROUPS)
        samples, repeats = (samples + more[:, 0]) / 2, 2 * repeats

    residual, distance = samples.mean(axis=0), norm(step)
    if slopes.noisy:
        return Assessment(centre + step, max(uncertainty, distance, allowed), norm(residual)), False
    rounding = 1e-14 * norm(slopes.images) * widest + 1e-8 * norm(residual)
    if not slopes.images.any() or norm(left.mean(axis=0)) > 4 * standard_error(left) + rounding:
        return flawed(_NO_ROOT)
    found = Assessment(centre + step, uncertainty, norm(residual))
    if distance > allowed + 3 * uncertainty:
        push, doubt = yield from _push_back(prober, slopes, _OVERSHOOT * step[None], 1)
        return flawed(_NO_ROOT) if push < -3 * doubt else (found, False)
    if distance + uncertainty > allowed or not _axes_point_inwards(slopes, residual, steps):
        return found, False
    if (yield from _has_faded(prober, slopes)):
        return flawed(_FADED)
    reach = _BRACKET * allowed - min(situation.disagreement, allowed) / 2
    ends = [side * step / distance for side in (reach, -reach) if distance >= 1e-6 * allowed]
    if len(centre) > 1:
        # A valley adds next to nothing to Newton's step, however far along it the root may lie.
        valley = slopes.valley
        ends += [step + (side - step @ valley) * valley for side in (reach, -reach)]
    if not ends:
        return found, True
    # Enough observations to place the root within a sixth of the reach.
    repeats = min(repeats, 1 + int(repeats * (6 * uncertainty / reach) ** 2))
    push, doubt = yield from _push_back(prober, slopes, np.array(ends), repeats)
    return found, push > 1.5 * doubt


def _axes_point_inwards(slopes: Slopes, residual: Floats, steps: Floats) -> bool:
    """Whether, from both ends of each secant, Newton's step leads back towards the centre."""
    if not slopes.whole:
        return True
    step, doubt = steps.mean(axis=0), steps.std(axis=0, ddof=1) / len(steps) ** 0.5

    def inwards(ends: Floats, radii: Floats | float) -> Bools:
        ahead, behind = (np.diag(slopes.newton(residual + end)[0]) for end in ends)
        # On the flat side of a lopsided function, noise or rounding alone can give the right sign.
        lopsided = np.abs((ahead + behind) / 2 - step) > radii / 4
        margin = lopsided * (4 * doubt + 1e-6 * np.abs(step))
        return np.asarray((ahead < -margin) & (behind > margin))

    seen = inwards(slopes.ends, slopes.radius * slopes.widths)
    if slopes.wide_ends is not None:  # Noise can hide the sign close by, and saturation far off.
        seen |= inwards(slopes.wide_ends, slopes.radius)
    # Along a line of roots the function is flat, and says nothing either way.
    sloped = np.diag(slopes.newton(slopes.images)[0]) < -0.999
    return bool(seen[sloped].all())


def _has_faded(prober: Prober, slopes: Slopes) -> Inquiry[bool]:
    """Whether the function is level along some line, and leaves zero far off on one side only.

    On a true line of roots it stays zero, and around a curve or a patch of them it turns on both.
    """
    centre, lines = prober.situation.centre, slopes.level_lines
    if len(lines) > 1:  # Try the way back to the origin, and a blend of all.
        lines = np.array([(lines @ centre) @ lines, lines.sum(axis=0)])
    for line in (line / norm(line) for line in lines if norm(line)):
        distances = max(1.0, abs(centre @ line)) * _ALONG_A_LINE
        rounding = 1e-7 * norm(slopes.images) * max(distances[-1], norm(centre))
        points = centre + np.outer(np.r_[0, distances, -distances], line)
        means = yield from prober.means(points, _GROUPS // 4)
        changes = means[:, 1:] - means[:, :1]
        left = [slopes.newton(changes[:, point])[1] for point in range(len(points) - 1)]
        turned = [norm(each.mean(axis=0)) > 4 * standard_error(each) + rounding for each in left]
        if any(turned[: len(distances)]) != any(turned[len(distances) :]):
            return True
    return False


def _push_back(
    prober: Prober, slopes: Slopes, offsets: Floats, repeats: int
) -> Inquiry[tuple[float, float]]:
    """The weakest push towards the centre at these offsets from it, and its standard error."""
    means = yield from prober.means(prober.situation.centre + offsets, _GROUPS, repeats)
    pushes = [-slopes.newton(means[:, end])[0] @ offset for end, offset in enumerate(offsets)]
    weakest = pushes[int(np.argmin(np.mean(pushes, axis=1)))]
    return float(weakest.mean()), standard_error(weakest[:, None])
