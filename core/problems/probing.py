"""Measuring the network's mean function near a point, from sums that the blocks report."""

from dataclasses import dataclass

import numpy as np

from rootmesh.core import summing
from rootmesh.core.orders import Ask, Inquiry
from rootmesh.core.problems.base import Situation
from rootmesh.core.review import norm
from rootmesh.topologies.arrays import Floats

WHOLE_JACOBIAN_UP_TO = 40
_NEGLIGIBLE = 1e-10
_TRUSTED_NOISE = 0.3
_NARROWING = 4
_STEEPER = 1.3
_LEAST_WIDTH = 1e-7
_BETWEEN_LOOKS = 24


@dataclass(frozen=True)
class Prober:
    situation: Situation
    perturbation: float

    def means(
        self, points: Floats, groups: int, repeats: int = 1, first: int = 0
    ) -> Inquiry[Floats]:
        """The mean observation at each point, for each group: shape (groups, points, dimension)."""
        question = {
            "slot": self.situation.slot,
            "points": np.atleast_2d(points),
            "calls": first + np.arange(groups * repeats).reshape(groups, repeats),
            "perturbation": self.perturbation,
        }
        answers = yield Ask("probe", question)
        total = summing.total([answer["sums"] for answer in answers])
        return total / (repeats * self.situation.present)


def standard_error(samples: Floats) -> float:
    """Of the mean of these rows, as a length."""
    return norm(samples.std(axis=0, ddof=1)) / float(np.sqrt(len(samples)))


def careful(situation: Situation, allowed: float) -> Inquiry[Prober]:
    """A prober whose differences of a cost are as narrow as its noise permits.

    Wide differences have a bias, and a check that shared the run's bias would not see it.
    """
    wide = Prober(situation, situation.perturbation / 2)
    if wide.perturbation <= allowed / 2:
        return wide
    narrow, centre = Prober(situation, allowed / 2), situation.centre
    near = yield from narrow.means(np.array([centre, centre + allowed / len(centre) ** 0.5]), 4)
    signal = norm((near[:, 1] - near[:, 0]).mean(axis=0))
    noise = standard_error(near[:, 0])
    if signal > 8 * noise:
        return narrow
    far = yield from wide.means(centre, 4)
    return narrow if signal > 0 and noise <= 2 * standard_error(far[:, 0]) else wide


@dataclass(frozen=True)
class Slopes:
    """The Jacobian of the mean function along some orthonormal directions, from secants.

    In few dimensions the directions are the axes. In many they span a Krylov space, where the
    steepest and flattest slopes show first.
    """

    radius: float
    directions: Floats
    samples: Floats
    """The Jacobian times each direction, for each group of observations."""
    ends: Floats
    """The value at the far and at the near end of each secant, less the value in the middle."""
    widths: Floats
    """The share of `radius` that each secant spans."""
    wide_ends: Floats | None = None
    """The ends at the full `radius`, if some secants are narrower."""

    @property
    def whole(self) -> bool:
        return len(self.directions) == len(self.directions.T)

    @property
    def images(self) -> Floats:
        images: Floats = self.samples.mean(axis=0)
        return images

    @property
    def matrix(self) -> Floats:
        return self.directions @ self.images.T

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.samples).all() and np.isfinite(self.ends).all())

    @property
    def stable(self) -> bool:
        """Whether no direction clearly leads away."""
        values = np.linalg.eigvals(self.matrix)
        return bool(values.real.max() <= 1e-8 * np.abs(values).max())

    @property
    def noisy(self) -> bool:
        even = self.widths[:, None] / self.widths if self.whole else 1.0
        steps = np.array([(self.newton(sample)[0] * even).ravel() for sample in self.samples])
        return bool(standard_error(steps) > _TRUSTED_NOISE * len(self.directions) ** 0.25)

    def newton(self, residuals: Floats) -> tuple[Floats, Floats]:
        """For each row, the step that would cancel it, and the part that no step can."""
        matrix, units = self._balanced()
        inverse = np.linalg.pinv(matrix, _NEGLIGIBLE) / units
        inverse *= self.widths[:, None]
        weights = -(residuals @ self.directions.T) @ inverse.T
        steps, left = weights @ self.directions, residuals + weights @ self.images
        if self.whole or not matrix.any():
            return steps, left
        return steps + left / self.flattest, np.zeros_like(left)

    def _balanced(self) -> tuple[Floats, Floats]:
        """Scaling each equation keeps one in small units from being taken for flat."""
        matrix = self.matrix * self.widths
        units = np.abs(matrix).max(axis=1) if self.whole else np.ones(len(matrix))
        units = np.where(units > 0, units, 1)
        return matrix / units[:, None], units

    @property
    def level_lines(self) -> Floats:
        """Orthonormal directions along which no slope shows."""
        _, values, right = np.linalg.svd(self._balanced()[0])
        level = right[values <= _NEGLIGIBLE * values[0]] * self.widths
        return np.asarray(np.linalg.qr(level.T)[0].T @ self.directions)

    @property
    def flattest(self) -> float:
        values = np.linalg.svd(self.matrix, compute_uv=False)
        return float(values[values >= _NEGLIGIBLE * values[0]].min())

    @property
    def valley(self) -> Floats:
        """The direction of the flattest slope."""
        _, values, right = np.linalg.svd(self.matrix)
        return np.asarray(right[values >= _NEGLIGIBLE * values[0]][-1] @ self.directions)


@dataclass(frozen=True)
class Depth:
    """When a Krylov space is large enough."""

    most_directions: int
    unexplained: float = 0.0
    """What it may leave of the residual, as a distance at the steepest slope."""


def measure_slopes(
    prober: Prober, residual: Floats, radius: float, widest: float, depth: Depth, effort: int
) -> Inquiry[Slopes]:
    """Secants over `radius`. Noise that does not cancel calls for wider ones, then for more."""
    repeats = 1
    while True:
        if len(residual) <= WHOLE_JACOBIAN_UP_TO:
            slopes = yield from _along_axes(prober, radius, repeats)
        else:
            slopes = yield from _along_krylov(prober, residual, radius, repeats, depth)
        if not slopes.finite or not slopes.noisy:
            return slopes
        if radius < widest:
            radius = min(4 * radius, widest)
        elif 4 * repeats * len(slopes.samples) <= effort:
            repeats *= 4
        else:
            return slopes


def _secants(
    prober: Prober, directions: Floats, radius: float, repeats: int, groups: int | None = None
) -> Inquiry[Slopes]:
    centre = prober.situation.centre
    # Few numbers need more groups to show their noise.
    groups = groups or max(3, 16 // len(centre))
    points = np.vstack([centre, centre + radius * directions, centre - radius * directions])
    means = yield from prober.means(points, groups, repeats)
    ahead, behind = np.split(means[:, 1:], 2, axis=1)
    ends = (np.array([ahead, behind]) - means[:, :1]).mean(axis=1)
    return Slopes(radius, directions, (ahead - behind) / (2 * radius), ends, np.ones(len(ends[0])))


def _along_axes(prober: Prober, radius: float, repeats: int) -> Inquiry[Slopes]:
    """Secants along every axis, each narrowed for as long as that makes it clearly steeper.

    A coordinate in small units saturates the function within `radius`. Its secant would be far
    too flat, and with the others would make up a Jacobian that the function has nowhere.
    """
    axes = np.eye(len(prober.situation.centre))
    wide = yield from _secants(prober, axes, radius, repeats)
    samples, ends, widths = wide.samples, wide.ends.copy(), wide.widths
    glance = yield from _secants(prober, axes, radius / _NARROWING, repeats, groups=1)
    rows = np.flatnonzero(_lengths(glance.images) > _STEEPER * _lengths(samples[0]))
    width = 1 / _NARROWING
    while len(rows) and width > _LEAST_WIDTH:
        narrow = yield from _secants(prober, axes[rows], radius * width, repeats)
        doubt = _lengths(narrow.samples.std(axis=0, ddof=1)) / len(samples) ** 0.5
        before = _lengths(samples[:, rows].mean(axis=0))
        steeper = _lengths(narrow.images) - 4 * doubt > _STEEPER * before
        rows = rows[steeper]
        samples[:, rows], ends[:, rows] = narrow.samples[:, steeper], narrow.ends[:, steeper]
        widths[rows] = width
        width /= _NARROWING
    return Slopes(radius, axes, samples, ends, widths, wide.ends if widths.min() < 1 else None)


def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.linalg.norm(rows, axis=1))


def _along_krylov(
    prober: Prober, residual: Floats, radius: float, repeats: int, depth: Depth
) -> Inquiry[Slopes]:
    found: list[Slopes] = []
    lead = residual if residual.any() else np.ones_like(residual)
    known = np.empty((0, len(residual)))
    while len(found) < depth.most_directions:
        length = norm(lead)
        for _ in range(2):
            lead = lead - (known @ lead) @ known
        if found and not norm(lead) > (_NEGLIGIBLE if depth.unexplained else 1e-6) * length:
            break
        known = np.vstack([known, lead / norm(lead)])
        found.append((yield from _secants(prober, known[-1:].copy(), radius, repeats)))
        lead = found[-1].images[0]
        due = depth.unexplained and len(found) % _BETWEEN_LOOKS == 0
        if due and _explains(_joined(found), residual, depth.unexplained):
            break
    return _joined(found)


def _explains(slopes: Slopes, residual: Floats, unexplained: float) -> bool:
    if not slopes.finite:
        return True
    images = slopes.images
    left = residual - np.linalg.lstsq(images.T, residual, rcond=None)[0] @ images
    return bool(norm(left) <= unexplained * _lengths(images).max())


def _joined(parts: list[Slopes]) -> Slopes:
    return Slopes(
        parts[0].radius,
        np.concatenate([slopes.directions for slopes in parts]),
        np.concatenate([slopes.samples for slopes in parts], axis=1),
        np.concatenate([slopes.ends for slopes in parts], axis=1),
        np.ones(len(parts)),
    )
