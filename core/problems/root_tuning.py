"""Choosing the gain, step, bound and perturbation for a root or minimum, from probes.

The gain is the inverse of the mean function's secant slopes. All agents share it, so the root
stays where it is, while units and conditioning drop out. Secants span the distance still to go,
which keeps the gain safe where the function is far from linear.
"""

from dataclasses import replace

import numpy as np

from rootmesh.core.orders import Ask, Inquiry
from rootmesh.core.problems.base import Situation, Tuning, rounded
from rootmesh.core.problems.probing import (
    Depth,
    Prober,
    careful,
    measure_slopes,
    standard_error,
)
from rootmesh.core.problems.root_gain import gain_for, may_be_level
from rootmesh.core.review import norm
from rootmesh.topologies.arrays import Floats

_GROUPS = 8
_DEPTH = Depth(10)
_SCALE = 2.5
"""With γ = 2.5/t and a gain that is right to a factor of 4, the error falls as 1/√t."""
_RECENCY = 6.0
_SAFETY = 0.25
_FIRST_PERTURBATION = 0.1
_STIFFEST = 1e150
"""Lengths beyond this overflow, and a ceiling of zero cannot be divided by."""
_MOST_WIDENINGS = 6
_MOST_STRETCH = 8


def tune_root(
    situation: Situation, tolerance: float, last: Tuning | None, own_perturbation: bool
) -> Inquiry[Tuning]:
    centre = situation.centre
    scale = max(1.0, norm(centre))
    allowed = max(tolerance, 1e-6) * scale
    perturbation = situation.perturbation
    if own_perturbation and last is None:
        perturbation = _FIRST_PERTURBATION * scale
    prober = Prober(situation, perturbation)
    gain = np.ones(1) if last is None else last.gain
    samples = (yield from prober.means(centre, _GROUPS))[:, 0]
    if not np.isfinite(samples).all():
        return last or Tuning(gain, _SAFETY, _SCALE, 10 * scale, _RECENCY, perturbation)
    residual = samples.mean(axis=0)

    guess = scale if last is None else max(last.memory.get("reach", scale), allowed)
    # Unless noise hides the push, one observation at each point shows its sign.
    groups = 1 if norm(residual) > 10 * standard_error(samples) else _GROUPS // 2
    reach = yield from _reach(prober, residual, gain, guess, allowed, groups)
    radius = max(scale if reach is None else reach, situation.disagreement, allowed)
    trust = 2 * max(radius, scale)
    effort = situation.slot // 16
    slopes = yield from measure_slopes(prober, residual, radius, trust / 2, _DEPTH, effort)
    while not slopes.finite and radius > allowed:
        radius /= 4
        slopes = yield from measure_slopes(prober, residual, radius, radius, _DEPTH, effort)
    if slopes.finite and (slopes.images.any() or residual.any()):
        observations = samples
        if may_be_level(slopes, residual, trust):
            observations = (yield from prober.means(centre, 4 * _GROUPS, 1 + effort // 16))[:, 0]
        gain = gain_for(slopes, observations, trust)

    question = {"slot": situation.slot, "centre": centre, "radius": slopes.radius, "gain": gain}
    widths = slopes.widths if slopes.whole else np.ones(1)
    answers = yield Ask("stiffness", question | {"perturbation": perturbation, "widths": widths})
    slope, longest = (max(answer[key] for answer in answers) for key in ("slope", "longest"))
    steps = _steer(gain, samples)
    step, noise = steps.mean(axis=0), standard_error(steps)
    distance = max(norm(step), reach / 2) if reach and slopes.whole else norm(step)
    if own_perturbation:
        widest = max(scale, radius) / 2
        perturbation = yield from _perturbation(prober, gain, allowed, distance, widest)
    stretch = 1
    if last is not None and reach is not None and _alike(gain, last.gain):
        stretch = (
            min(2 * last.stretch, _MOST_STRETCH) if _alike(perturbation, last.perturbation) else 1
        )
    return Tuning(
        gain=gain,
        stretch=stretch,
        ceiling=rounded(_SAFETY / min(max(1.0, slope, longest / trust), _STIFFEST)),
        scale=_SCALE,
        bound=rounded(4 * (trust + scale + situation.disagreement)),
        recency=_RECENCY,
        perturbation=rounded(perturbation),
        travelling=reach is not None and _travelling(situation, step, distance, noise, last),
        memory={
            "reach": radius,
            "centre": centre,
            "sure": distance - 2 * noise,
            "disagreement": situation.disagreement,
        },
    )


def _alike(new: Floats | float, old: Floats | float) -> bool:
    return np.shape(new) == np.shape(old) and norm(np.subtract(new, old)) <= 0.3 * norm(
        np.asarray(new)
    )


def _steer(gain: Floats, rows: Floats) -> Floats:
    return rows * gain if gain.ndim == 1 else rows @ gain.T


def _reach(
    prober: Prober, residual: Floats, gain: Floats, guess: float, least: float, groups: int
) -> Inquiry[float | None]:
    """How far the function keeps pushing the way it does here: 0 if less than `least`, and None
    if it does not turn back within sight."""
    heading = _steer(gain, residual)
    if not heading.any():
        return 0.0
    heading /= np.abs(heading).max()
    heading /= norm(heading)

    def pushes_on(distance: float) -> Inquiry[bool]:
        means = yield from prober.means(prober.situation.centre + distance * heading, groups)
        return bool(_steer(gain, means.mean(axis=0))[0] @ heading > 0)

    near, far = guess, guess
    if (yield from pushes_on(guess)):
        for _ in range(_MOST_WIDENINGS):
            near, far = far, 4 * far
            if not (yield from pushes_on(far)):
                break
        else:
            return None
    else:
        while True:
            if near <= least:
                return 0.0
            near, far = max(near / 4, least), near
            if (yield from pushes_on(near)):
                break
    for _ in range(3):
        middle = (near * far) ** 0.5
        near, far = (middle, far) if (yield from pushes_on(middle)) else (near, middle)
    return rounded(near)


def _travelling(
    situation: Situation, step: Floats, distance: float, noise: float, last: Tuning | None
) -> bool:
    """Whether the last stage gained so much that the step should stay as long as it is."""
    if last is None or not last.memory:
        return distance > 3 * noise
    now, before = distance + 2 * noise, last.memory["sure"]
    if now + situation.disagreement < 0.4 * (before + last.memory["disagreement"]):
        return True
    moved = situation.centre - last.memory["centre"]
    onwards = moved @ step > 0.7 * norm(moved) * norm(step)
    return bool(onwards and 2 * situation.disagreement < distance and now < 0.85 * before)


def _perturbation(
    prober: Prober, gain: Floats, allowed: float, distance: float, widest: float
) -> Inquiry[float]:
    """The widest differences, and so the least noise, whose bias stays well within tolerance."""
    situation, current = prober.situation, prober.perturbation
    # The run perturbs all axes at once, so it feels the cost this far out.
    root_dimension = len(situation.centre) ** 0.5
    wide = Prober(situation, current * root_dimension)
    narrow = yield from careful(replace(situation, perturbation=wide.perturbation), allowed)
    gaps = (yield from wide.means(situation.centre, _GROUPS)) - (
        yield from narrow.means(situation.centre, _GROUPS)
    )
    shifts = _steer(gain, gaps[:, 0]) / (1 - (narrow.perturbation / wide.perturbation) ** 2)
    if not np.isfinite(shifts).all():
        return current / 4
    bias = norm(shifts.mean(axis=0)) - 2 * standard_error(shifts)
    target = 0.15 * max(allowed, distance)
    factor = np.clip(np.sqrt(target / max(bias, target / 4)), 1 / 4, 2)
    return float(min(current * factor, widest))
