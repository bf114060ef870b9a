"""Testing that the function pushes back from both sides of a point, as it does around a root.

A Jacobian cannot tell a root from a function that has only faded towards zero, nor a flat set of
roots from a plateau. So the function is tried along each line, further and further out.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from rootmesh.core.orders import Inquiry
from rootmesh.core.problems.root.probing import EPSILON, standard_error
from rootmesh.core.problems.root.site import CLEAR, Site
from rootmesh.core.problems.root.slopes import Line
from rootmesh.topologies.arrays import Floats

_PUSH = 2.5
"""Standard errors by which a push must stand out."""
_FIRST_ERRORS = 4.0
"""The first try is this many standard errors out, where a linear function shows that push."""
_FURTHER = 4.0
_FORETOLD_ERRORS = 8.0
"""Standard errors in the push that the slope foretells, so that a third of it is clear."""
_ROUNDINGS = 30
_GROWTH = 3.0
_LANDMARKS = np.array([0.25, 0.5, 0.75, 0.99])
"""Shares of the way to the start and to the origin, where a narrow peak is most likely. None is
1, as a function may have a pole there."""


class Shape(Enum):
    CROSSING = auto()
    FLAT = auto()
    """Level near the point, and beyond that level or pushing back, alike on both sides."""
    FADED = auto()
    UNSEEN = auto()


@dataclass(frozen=True)
class Found:
    shape: Shape
    distance: float = 0.0
    """If the push showed only further out than the slope foretold, how far."""


@dataclass(frozen=True)
class Anchor:
    """A point with each group's mean observation there, and the solution that follows from it."""

    site: Site
    point: Floats
    samples: Floats
    solution: Floats
    repeats: int


def cross(anchor: Anchor, line: Line, limit: float, start: Floats) -> Inquiry[Found]:
    """Whether the root lies within `limit` times the line's direction of the solution."""
    site, pushes = anchor.site, anchor.samples @ line.weights
    doubt, rounding = float(standard_error(pushes)), float(site.rounding @ np.abs(line.weights))
    if line.slope and not site.cancels:
        return (yield from _through_noise(anchor, line, limit, doubt))
    unsure = _FIRST_ERRORS * (doubt + _ROUNDINGS * rounding) + 2 * abs(pushes.mean())
    first = unsure / line.slope if line.slope else limit
    first = first or _along(site.request.bounds()[1], line)
    limit = max(limit, first)
    near = []
    for side in (1, -1):
        near.append((yield from _near(anchor, line, side * first, limit)))
        if near[-1].shape is Shape.UNSEEN:
            return near[-1]
    if all(found.shape is Shape.CROSSING for found in near):
        distance = max(found.distance for found in near)
        return Found(Shape.CROSSING, distance if distance > first else 0.0)
    far = [1, 1]
    for index, side in enumerate((1, -1)):
        if near[index].shape is Shape.FLAT:
            far[index] = yield from _far(anchor, line, side, limit, start)
    return Found(Shape.FLAT if far[0] == far[1] >= 0 else Shape.FADED)


def _through_noise(anchor: Anchor, line: Line, limit: float, doubt: float) -> Inquiry[Found]:
    """Where noise does not cancel, a push close by would take too many calls to see. So the
    function must be about linear a little further out."""
    distance = _FURTHER * max(limit, 2 * doubt / line.slope)
    points = anchor.solution + distance * np.array([line.direction, -line.direction])
    foretold = line.slope * distance
    repeats = math.ceil(anchor.repeats * (_FORETOLD_ERRORS * doubt / foretold) ** 2) or 1
    pushes = (
        yield from anchor.site.prober.means(points, len(anchor.samples), repeats)
    ) @ line.weights
    linear = (pushes.mean(axis=0) * [-1, 1] > foretold / 3).all()
    return Found(Shape.CROSSING if linear else Shape.UNSEEN)


def _along(extents: Floats, line: Line) -> float:
    """How far the line goes before it leaves a box with these half widths."""
    used = line.direction != 0
    return float(np.min(extents[used] / np.abs(line.direction[used])))


def _near(anchor: Anchor, line: Line, offset: float, limit: float) -> Inquiry[Found]:
    repeats = 1
    while True:
        push, level = yield from _push(
            anchor, line, offset, repeats, _PUSH if line.slope else CLEAR
        )
        if push is not None and push > 0:
            return Found(Shape.CROSSING, abs(offset))
        if abs(offset) < limit:
            offset = math.copysign(min(_GROWTH * abs(offset), limit), offset)
        elif push != 0 or repeats >= anchor.repeats:
            return Found(Shape.FLAT if level and push == 0 else Shape.UNSEEN)
        else:
            repeats *= 4


def _far(anchor: Anchor, line: Line, side: int, near: float, start: Floats) -> Inquiry[int]:
    """The first push beyond a level stretch: 1 if back, -1 if onwards, 0 if there is none."""
    request, direction = anchor.site.request, line.direction
    farthest = request.care.reach * _along(request.size, line)
    powers = np.arange(1, np.log(farthest / near) / np.log(_GROWTH) + 1)
    landmarks = (
        (np.array([start, 0 * start]) - anchor.solution) @ direction / (direction @ direction)
    )
    distances = np.r_[near * _GROWTH**powers, side * np.outer(landmarks, _LANDMARKS).ravel()]
    changed = False
    for distance in np.sort(distances[distances > near]).tolist():
        push, level = yield from _push(anchor, line, side * distance, 1, CLEAR)
        if push is None:
            break
        if push:
            return push
        changed |= not level
    return -1 if changed else 0


def _push(
    anchor: Anchor, line: Line, offset: float, repeats: int, errors: float
) -> Inquiry[tuple[int | None, bool]]:
    """1 if the function clearly pushes back at this offset, -1 if onwards, and None if it is not
    finite; and whether it is the same there as at the solution."""
    site, at_anchor = anchor.site, anchor.samples @ line.weights
    points = np.array([anchor.point, anchor.solution, anchor.solution + offset * line.direction])
    groups = site.groups if site.cancels else len(at_anchor)
    ends = yield from site.prober.means(points, groups, repeats)
    if not np.isfinite(ends).all():
        return None, False
    base, here, there = (ends @ line.weights).T
    changes = there - here
    # Rounding grows with the offset, and with all that the other equations do out there.
    rounding = (
        _ROUNDINGS
        * (site.rounding + EPSILON * np.abs(ends).max(axis=(0, 1)))
        @ np.abs(line.weights)
    )
    rounding += line.blur * abs(offset)
    if site.cancels:
        pushes, noise = at_anchor.mean() + there - base, 0.0
        doubt = np.hypot(standard_error(pushes), standard_error(at_anchor))
    else:
        pushes, noise, doubt = there, CLEAR * float(standard_error(changes)), standard_error(there)
    back = -np.sign(offset) * pushes.mean()
    push = int(np.sign(back)) if abs(back) > errors * doubt + rounding else 0
    return push, bool(abs(changes.mean()) <= rounding + noise)
