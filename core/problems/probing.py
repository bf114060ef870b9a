"""Measuring the network's mean function near a point, from sums that the blocks report."""

from dataclasses import dataclass

import numpy as np

from rootmesh.core.orders import Ask, Inquiry
from rootmesh.core.problems.base import Situation
from rootmesh.core.review import norm
from rootmesh.topologies.arrays import Floats

WHOLE_JACOBIAN_UP_TO = 40
_NEGLIGIBLE = 1e-10
_TRUSTED_NOISE = 0.3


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
        total: Floats = np.sum([answer["sums"] for answer in answers], axis=0)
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
        steps = np.array([self.newton(sample)[0].ravel() for sample in self.samples])
        return bool(standard_error(steps) > _TRUSTED_NOISE * len(self.directions) ** 0.25)

    def newton(self, residuals: Floats) -> tuple[Floats, Floats]:
        """For each row, the step that would cancel it, and the part that no step can."""
        matrix = self.matrix
        # Scaling each equation keeps one in small units from being taken for flat.
        units = np.abs(matrix).max(axis=1) if self.whole else np.ones(len(matrix))
        units = np.where(units > 0, units, 1)
        inverse = np.linalg.pinv(matrix / units[:, None], _NEGLIGIBLE) / units
        weights = -(residuals @ self.directions.T) @ inverse.T
        steps, left = weights @ self.directions, residuals + weights @ self.images
        if self.whole or not matrix.any():
            return steps, left
        return steps + left / self.flattest, np.zeros_like(left)

    @property
    def flattest(self) -> float:
        values = np.linalg.svd(self.matrix, compute_uv=False)
        return float(values[values >= _NEGLIGIBLE * values[0]].min())


def measure_slopes(
    prober: Prober,
    residual: Floats,
    radius: float,
    widest: float,
    most_directions: int,
    effort: int,
) -> Inquiry[Slopes]:
    """Secants over `radius`. Noise that does not cancel calls for wider ones, then for more."""
    repeats = 1
    while True:
        slopes = yield from _secants(prober, residual, radius, repeats, most_directions)
        if not slopes.finite or not slopes.noisy:
            return slopes
        if radius < widest:
            radius = min(4 * radius, widest)
        elif 4 * repeats * len(slopes.samples) <= effort:
            repeats *= 4
        else:
            return slopes


def _secants(
    prober: Prober, residual: Floats, radius: float, repeats: int, most_directions: int
) -> Inquiry[Slopes]:
    centre = prober.situation.centre
    groups = max(3, 16 // len(centre))  # Few numbers need more groups to show their noise.

    def along(directions: Floats) -> Inquiry[Slopes]:
        points = np.vstack([centre, centre + radius * directions, centre - radius * directions])
        means = yield from prober.means(points, groups, repeats)
        ahead, behind = np.split(means[:, 1:], 2, axis=1)
        ends = (np.array([ahead, behind]) - means[:, :1]).mean(axis=1)
        return Slopes(radius, directions, (ahead - behind) / (2 * radius), ends)

    if len(centre) <= WHOLE_JACOBIAN_UP_TO:
        return (yield from along(np.eye(len(centre))))
    found: list[Slopes] = []
    lead = residual if residual.any() else np.ones_like(centre)
    while len(found) < most_directions:
        length = norm(lead)
        for known in (slopes.directions[0] for _ in range(2) for slopes in found):
            lead = lead - (lead @ known) * known
        if found and not norm(lead) > 1e-6 * length:
            break
        found.append((yield from along(lead[None] / norm(lead))))
        lead = found[-1].images[0]
    return Slopes(
        radius,
        np.concatenate([slopes.directions for slopes in found]),
        np.concatenate([slopes.samples for slopes in found], axis=1),
        np.concatenate([slopes.ends for slopes in found], axis=1),
    )
