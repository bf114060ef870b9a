"""Agents that observe the user's function: its value for a root, its differences for a minimum."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rootmesh.agents.orders import Record, Steering
from rootmesh.agents.rows import applied
from rootmesh.arrays import Bools, Floats, Ints
from rootmesh.errors import InputError
from rootmesh.problems import starting
from rootmesh.problems.base import LocalProblem
from rootmesh.problems.draws import Occasion, Purpose
from rootmesh.problems.root.function import Function
from rootmesh.problems.root.gaps import Gaps, lacking, retry
from rootmesh.queries.summing import partial_sum
from rootmesh.schema.limits import SLOTS_WITHOUT_READING
from rootmesh.schema.scenario import FunctionSettings, Scenario

Read = Callable[[Floats, Occasion], Floats]
"""Gives the function's value for each row of x."""

_POWER_STEPS = 3
_RANDOM_SHARE = 1e-6
"""It gives an agent with no step a direction to start from."""
_SLOT_PATIENCE = 2
"""A slot does not wait for a reading. It only asks whether NaN marks the edge of the domain."""


class LocalFunction(LocalProblem):
    def __init__(
        self, scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
    ) -> None:
        super().__init__(scenario, names, span, own_data)
        if own_data is not None:
            raise InputError(f"--data has no use in a {scenario.kind} problem.")
        settings = scenario.problem
        assert isinstance(settings, FunctionSettings)
        self._function = Function(settings, scenario.folder, names, span, self.draws)
        self._gaps = Gaps(names, span, settings.dimension)
        self._automatic = scenario.algorithm.step is None
        self._directions: Floats | None = None
        self._unread: dict[int, str] = {}
        self._down = np.zeros(len(span), bool)
        """The rows for which the probes of this slot have given up."""
        self._probed_in = -1
        self._singles: tuple[object, Floats] = None, np.empty(0)

    def prepare(self, facts: Record) -> None:
        super().prepare(facts)
        self._reference = starting.reset_point(self.scenario, facts)

    def save(self) -> Record:
        return self._gaps.save()

    def restore(self, saved: Record) -> None:
        self._gaps.restore(saved)

    def steer(self, steering: Steering) -> None:
        self._directions = steering.directions

    def take_counts(self) -> dict[str, int]:
        counts = {"calls": self._function.calls, "unread": self._gaps.missed}
        self._function.calls = self._gaps.missed = 0
        return counts

    def gap_lengths(self) -> Ints | None:
        return self._gaps.lengths if self._gaps.any else None

    def observe(self, x: Floats, slot: int, perturbation: float) -> Floats:
        if len(self.present) == len(x):
            return self._observe_rows(self.present, x, slot, perturbation)
        observed = np.zeros_like(x)
        # An agent that is absent for want of readings goes on trying.
        if len(rows := np.union1d(self.present, self._gaps.silent)):
            seen = self._observe_rows(rows, x[rows], slot, perturbation)
            observed[self.present] = seen[rows.searchsorted(self.present)]
        return observed

    def _observe_rows(self, rows: Ints, x: Floats, slot: int, perturbation: float) -> Floats:
        def read(points: Floats, occasion: Occasion) -> Floats:
            values = self._function(rows, points, occasion)
            self._unread |= self._function.unread
            if self._automatic and np.isnan(values.max()):
                values = values.copy()
                self._sort_out_nan(rows, points, occasion, values)
            return values

        self._unread = {}
        occasion = Occasion(Purpose.OBSERVATION, slot)
        observed = self._sample(read, rows, x, occasion, perturbation, self._directions)
        if not self._unread and not self._gaps.any:
            return observed
        missing = np.isin(rows, list(self._unread))
        why = self._unread[min(self._unread)] if self._unread else ""
        return self._gaps.fill(rows, observed, missing, slot, why)

    def _sort_out_nan(self, rows: Ints, x: Floats, occasion: Occasion, values: Floats) -> None:
        """Note each NaN as a gap, unless x is outside the domain: then it stays, and truncates."""
        nan = lacking(values) & ~np.isin(rows, list(self._unread))
        lengths = self._gaps.lengths[rows]
        tested = nan & (lengths & (lengths - 1) == 0)  # Ever more seldom, as a gap goes on.
        if tested.any():
            nan[tested] = ~self._retry(rows, x, occasion, values, tested, _SLOT_PATIENCE)[1]
        self._unread |= dict.fromkeys(rows[nan].tolist(), "returned NaN")

    def _retry(
        self, rows: Ints, x: Floats, occasion: Occasion, values: Floats, which: Bools, patience: int
    ) -> tuple[Floats, Bools]:
        function, reference = self._function, self._reference
        return retry(function, rows[which], x[which], reference, occasion, values[which], patience)

    def _read(self, x: Floats, occasion: Occasion) -> Floats:
        """For a probe: each present agent's reading, tried until it comes, or zero if none does."""
        rows = self.present
        if occasion.slot != self._probed_in:
            self._probed_in, self._down = occasion.slot, np.zeros_like(self._down)
        values = self._function(rows, x, occasion).copy()
        if not np.isnan(values.max()) and not self._down.any():
            return values
        gaps = lacking(values) & ~np.isin(rows, self._function.undefined) & ~self._down[rows]
        if gaps.any():
            found, outside = self._retry(rows, x, occasion, values, gaps, SLOTS_WITHOUT_READING)
            values[gaps], self._down[rows[gaps]] = found, lacking(found) & ~outside
        values[self._down[rows]] = 0
        return values

    @abstractmethod
    def _sample(
        self,
        read: Read,
        rows: Ints,
        x: Floats,
        occasion: Occasion,
        perturbation: float,
        directions: Floats | None,
    ) -> Floats:
        """The observations that a slot makes."""

    @abstractmethod
    def _measure(self, x: Floats, occasion: Occasion, differences: Floats | None) -> Floats:
        """The same mean with as little noise as can be, for a probe."""

    def answer(self, topic: str, arguments: Record) -> Record:
        if topic == "returns":
            self._function.require_a_return()
            return {"only_none": self._function.only_none}
        if not len(self.present):
            return {}
        answer: Record = getattr(self, f"_{topic}")(**arguments)
        return answer | {"down": self.span.start + self.present[self._down[self.present]]}

    def _at(self, point: Floats) -> Floats:
        return np.tile(point, (len(self.present), 1))

    def _sums(self, slot: int, calls: Ints, observe: Callable[[Occasion], Floats]) -> Floats:
        """Partial sums over agents, for each row of `calls`: shape (2, groups, …)."""
        groups: list[Floats] = []
        for numbers in calls.tolist():
            by_agent = observe(Occasion(Purpose.PROBE, slot, numbers[0]))
            if np.isnan(by_agent.max()):  # Each further call would cost a test of the domain.
                return np.full((2, len(calls), *by_agent.shape[1:]), np.nan)
            for call in numbers[1:]:
                by_agent += observe(Occasion(Purpose.PROBE, slot, call))
            groups.append(partial_sum(by_agent))
        return np.stack(groups, axis=1)

    def _probe(self, slot: int, points: Floats, calls: Ints, differences: Floats | None) -> Record:
        """A call has the same random numbers at every point, so noise cancels in differences."""
        sums = [
            self._sums(slot, calls, partial(self._measure, x, differences=differences))
            for x in map(self._at, points)
        ]
        return {"sums": np.stack(sums, axis=2)}

    def _single(self, occasion: Occasion, point: Floats, differences: Floats | None) -> Floats:
        return self._measure(self._at(point), occasion, differences)

    def _single_rows(
        self,
        slot: int,
        point: Floats,
        differences: Floats | None,
        calls: int,
        shift: Floats,
        operator: Floats | None,
    ) -> Floats:
        """Single observations, kept so that further questions about them cost no calls."""
        arrays = (point, differences, self.present)
        key = (slot, calls, *(array if array is None else array.tobytes() for array in arrays))
        if self._singles[0] != key:
            occasions = (Occasion(Purpose.PROBE, slot, call) for call in range(calls))
            rows = [self._single(occasion, point, differences) for occasion in occasions]
            self._singles = key, np.concatenate(rows)
        return applied(operator, self._singles[1] - shift)

    def _powers(self, source: Record) -> Record:
        rows = self._single_rows(**source)
        return {"sums": np.stack([partial_sum(rows), partial_sum(rows**2)], axis=1)}

    def _counts(self, source: Record, edges: Floats) -> Record:
        rows = self._single_rows(**source)
        return {"counts": np.array([(rows <= edge).sum(axis=0) for edge in edges])}

    def _stiffness(
        self,
        slot: int,
        centre: Floats,
        units: Floats,
        length: float,
        gain: Floats,
        perturbation: float,
        directions: Floats | None,
    ) -> Record:
        """The steepest slope of any one agent over `length`, and its longest step, after the gain.

        The power method finds it, starting from the way that the agent's own step goes.
        """

        def steered(x: Floats, call: int) -> Floats:
            occasion = Occasion(Purpose.PROBE, slot, call)
            observed = self._sample(self._read, self.present, x, occasion, perturbation, directions)
            return applied(gain, observed)

        steps = np.nan_to_num(steered(self._at(centre), 0), posinf=0, neginf=0)
        rng = self.draws.rows(Occasion(Purpose.SETUP, slot), self.span.start + self.present)
        heading = steps / units + _RANDOM_SHARE * rng.standard_normal(steps.shape)
        growths = []
        for call in range(_POWER_STEPS):
            lengths = np.linalg.norm(heading, axis=1, keepdims=True)
            offset = length * units * heading / np.where(lengths > 0, lengths, 1)
            change = steered(centre + offset, call) - steered(centre - offset, call)
            heading = change / (2 * length * units)
            if not np.isfinite(heading).all():
                return {"slope": np.inf, "longest": _longest(steps)}
            growths.append(np.linalg.norm(heading, axis=1))
        # One step can stretch an offset that the next shrinks again, so pairs of steps count.
        slope = np.sqrt(np.multiply(growths[1:], growths[:-1]).max())
        return {"slope": float(slope), "longest": _longest(steps)}


class LocalRoot(LocalFunction):
    def _sample(
        self,
        read: Read,
        rows: Ints,
        x: Floats,
        occasion: Occasion,
        perturbation: float,
        directions: Floats | None,
    ) -> Floats:
        return read(x, occasion)

    def _measure(self, x: Floats, occasion: Occasion, differences: Floats | None) -> Floats:
        return self._read(x, occasion)


class LocalCost(LocalFunction):
    def _sample(
        self,
        read: Read,
        rows: Ints,
        x: Floats,
        occasion: Occasion,
        perturbation: float,
        directions: Floats | None,
    ) -> Floats:
        """O = −Δ (c(x + αPΔ) − c(x − αPΔ)) / 2α, with random signs Δ and independent noise."""
        purpose, slot, call = occasion
        turn = Occasion(Purpose.PERTURBATION, slot, 2 * call + (purpose is Purpose.PROBE))
        if self._automatic:
            # With common signs, the pulls of unlike agents cancel in their mean.
            coins = self.draws.stream(turn).random((1, x.shape[1]))
        else:
            coins = self.draws.rows(turn, self.span.start + rows).random(x.shape)
        signs = np.where(coins < 0.5, -1.0, 1.0)
        offset = perturbation * applied(directions, signs)
        ahead = read(x + offset, Occasion(purpose, slot, 2 * call)).copy()
        behind = read(x - offset, Occasion(purpose, slot, 2 * call + 1))
        return signs * ((behind - ahead) / (2 * perturbation))[:, None]

    def _measure(self, x: Floats, occasion: Occasion, differences: Floats | None) -> Floats:
        """Central differences along each axis, with the same random numbers on both sides."""
        if differences is None:
            return self._read(x, occasion)[:, None]
        descent = np.empty_like(x)
        for axis, width in enumerate(differences.tolist()):
            low, high = x[0, axis] - width, x[0, axis] + width
            behind, ahead = (self._moved(x, axis, end, occasion) for end in (low, high))
            descent[:, axis] = (behind - ahead) / (high - low)
        return descent

    def _moved(self, x: Floats, axis: int, to: float, occasion: Occasion) -> Floats:
        moved = x.copy()
        moved[:, axis] = to
        return self._read(moved, occasion)

    def _single(self, occasion: Occasion, point: Floats, differences: Floats | None) -> Floats:
        """Without differences, the cost's own noise."""
        single = super()._single(occasion, point, differences)
        if differences is not None:
            return single
        other = super()._single(occasion._replace(call=occasion.call + 2**32), point, None)
        return np.asarray((single - other) / np.sqrt(2))

    def _along_axes(
        self, slot: int, centre: Floats, axes: Ints, lengths: Floats, calls: Ints
    ) -> Record:
        """The cost at the centre, then a length ahead along each axis, then a length behind."""
        x = self._at(centre)
        ends = [(0, centre[0])] + [
            (axis, centre[axis] + side * length)
            for side in (1, -1)
            for axis, length in zip(axes.tolist(), lengths.tolist(), strict=True)
        ]
        sums = [self._sums(slot, calls, partial(self._moved, x, axis, to)) for axis, to in ends]
        return {"sums": np.stack(sums, axis=2)}

    def _magnitude(self, slot: int, points: Floats) -> Record:
        """The size of the cost at the first point, and of its change to each of the others."""
        occasion = Occasion(Purpose.PROBE, slot)
        costs = np.column_stack([self._read(self._at(point), occasion) for point in points])
        costs[:, 1:] -= costs[:, :1]
        return {"sums": partial_sum(np.abs(costs))}

    def _bias(
        self, slot: int, centre: Floats, calls: Ints, wide: float, narrow: float, directions: Floats
    ) -> Record:
        """A slot's observation with a wide α, less the same with a narrow one."""

        def paired(x: Floats, occasion: Occasion) -> Floats:
            return self._read(x, occasion._replace(call=occasion.call // 2))

        def gap(occasion: Occasion) -> Floats:
            biased, sharp = (
                self._sample(paired, self.present, self._at(centre), occasion, alpha, directions)
                for alpha in (wide, narrow)
            )
            return biased - sharp

        return {"sums": self._sums(slot, calls, gap)}


def _longest(rows: Floats) -> float:
    return float(np.linalg.norm(rows, axis=1).max())
