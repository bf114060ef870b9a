"""Agents that observe the user's function: its value for a root, its differences for a minimum."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from rootmesh.core import user_code
from rootmesh.core.draws import Occasion, Purpose
from rootmesh.core.errors import InputError, RunError
from rootmesh.core.orders import Record
from rootmesh.core.problems.base import LocalProblem
from rootmesh.core.scenario import FunctionSettings, Scenario
from rootmesh.core.summing import partial_sum
from rootmesh.topologies.arrays import Floats

_POWER_STEPS = 3


class LocalFunction(LocalProblem):
    def __init__(
        self, scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
    ) -> None:
        super().__init__(scenario, names, span, own_data)
        if own_data is not None:
            raise InputError(f"--data has no use in a {scenario.kind} problem.")
        assert isinstance(scenario.problem, FunctionSettings)
        self._settings = scenario.problem
        self._function = user_code.resolve(
            self._settings.function, scenario.folder, "problem.function"
        )
        self._everyone = np.arange(span.start, span.stop)
        self._everyone.flags.writeable = False

    def observe(self, x: Floats, slot: int, perturbation: float) -> Floats:
        occasion = Occasion(Purpose.OBSERVATION, slot)
        if len(self.present) == len(x):
            return self._sample(x, occasion, perturbation)
        observed = np.zeros_like(x)
        if len(self.present):
            observed[self.present] = self._sample(x[self.present], occasion, perturbation)
        return observed

    @abstractmethod
    def _sample(self, x: Floats, occasion: Occasion, perturbation: float) -> Floats:
        """The present agents' observations in a slot."""

    def _measure(self, x: Floats, occasion: Occasion, perturbation: float) -> Floats:
        """The same mean with as little noise as can be, for a probe."""
        return self._sample(x, occasion, perturbation)

    def answer(self, topic: str, arguments: Record) -> Record:
        return self._probe(**arguments) if topic == "probe" else self._stiffness(**arguments)

    def _probe(self, slot: int, points: Floats, calls: np.ndarray, perturbation: float) -> Record:
        """Partial sums over agents at common points, for each row of `calls`.

        A call has the same random numbers at every point, so noise cancels in differences.
        """
        sums = np.zeros((2, len(calls), *points.shape))
        for index, point in enumerate(points if len(self.present) else ()):
            x = np.tile(point, (len(self.present), 1))
            for group, numbers in enumerate(calls.tolist()):
                by_agent = np.zeros_like(x)
                for call in numbers:
                    by_agent += self._measure(x, Occasion(Purpose.PROBE, slot, call), perturbation)
                sums[:, group, index] = partial_sum(by_agent)
        return {"sums": sums}

    def _stiffness(
        self,
        slot: int,
        centre: Floats,
        radius: float,
        widths: Floats,
        gain: Floats,
        perturbation: float,
    ) -> Record:
        """The steepest slope and the longest observation of any one agent, after the gain.

        Each coordinate is measured in its own width.
        """
        if not len(self.present):
            return {"slope": 0.0, "longest": 0.0}

        def steered(x: Floats, call: int) -> Floats:
            observed = self._sample(x, Occasion(Purpose.PROBE, slot, call), perturbation)
            return observed * gain if gain.ndim == 1 else np.einsum("ij,kj->ik", observed, gain)

        start = self.draws.rows(Occasion(Purpose.SETUP, slot), self._everyone[self.present])
        direction = start.standard_normal((len(self.present), len(centre)))
        slope = longest = 0.0
        for call in range(_POWER_STEPS):
            lengths = np.linalg.norm(direction, axis=1, keepdims=True)
            offset = radius * widths * direction / np.where(lengths > 0, lengths, 1)
            ahead, behind = (steered(centre + side, call) / widths for side in (offset, -offset))
            direction = np.nan_to_num((ahead - behind) / (2 * radius), posinf=0, neginf=0)
            slope = max(slope, _longest(direction))
            longest = max(longest, _longest(np.nan_to_num(ahead + behind, posinf=0, neginf=0)) / 2)
        return {"slope": slope, "longest": longest}

    def _call(self, x: Floats, occasion: Occasion, shape: tuple[int, ...]) -> Floats:
        """The function's values for the present agents, each of this shape."""
        agents = self._everyone
        if len(x) < len(agents):
            agents = agents[self.present]
        x = x.copy()  # The function may change it.
        if self._settings.vectorized:
            value = self._invoke(agents, x, self.draws.rows(occasion, agents), occasion, shape)
            return self._checked(value, (len(x), *shape), agents[0])
        values = np.empty((len(x), *shape))
        for row, agent in enumerate(agents.tolist()):
            rng = self.draws.stream(occasion, agent)
            value = self._invoke(agent, x[row], rng, occasion, shape)
            values[row] = self._checked(value, shape, agent)
        return values

    def _invoke(
        self, agents: Any, x: Floats, rng: object, occasion: Occasion, shape: tuple[int, ...]
    ) -> object:
        try:
            return self._function(agents, x, rng)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            probing = occasion.purpose is Purpose.PROBE
            if probing and _out_of_domain(error):
                # A probe may look where the run itself never goes.
                return np.full((*np.shape(agents), *shape), np.nan)
            raise self._failure(error, agents, occasion.slot, probing) from error

    def _failure(self, error: BaseException, agents: Any, slot: int, probing: bool) -> RunError:
        ends = [self.names[agent] for agent in np.atleast_1d(agents)[[0, -1]].tolist()]
        when = f"in a probe before slot {slot + 1}" if probing else f"in slot {slot}"
        return user_code.failure(error, "function", ends, when)

    def _checked(self, value: object, shape: tuple[int, ...], agent: int) -> Floats:
        if type(value) is np.ndarray and value.shape == shape and value.dtype == np.float64:
            return value
        try:
            numbers = np.asarray(value)
            if numbers.dtype.kind in "fiub" and numbers.squeeze().shape == _squeezed(shape):
                return numbers.astype(float).reshape(shape)
            got = f"shape {numbers.shape}" if numbers.dtype.kind in "fiub" else repr(value)[:80]
        except ValueError:
            got = "rows of unequal length"
        wanted = f"real numbers of shape {shape}" if shape else "one real number"
        raise InputError(
            f"For agent {self.names[agent]} the function returned {got}, but a "
            f"{self.scenario.kind} problem of dimension {self._settings.dimension} needs {wanted}."
        )


class LocalRoot(LocalFunction):
    def _sample(self, x: Floats, occasion: Occasion, perturbation: float) -> Floats:
        return self._call(x, occasion, x.shape[1:])


class LocalCost(LocalFunction):
    def _sample(self, x: Floats, occasion: Occasion, perturbation: float) -> Floats:
        """O = −Δ (c(x + αΔ) − c(x − αΔ)) / 2α, with random signs Δ and independent noise."""
        purpose, slot, call = occasion
        turn = Occasion(Purpose.PERTURBATION, slot, 2 * call + (purpose is Purpose.PROBE))
        coins = self.draws.rows(turn, self._everyone[self.present]).random(x.shape)
        signs = np.where(coins < 0.5, -1.0, 1.0)
        ahead = self._call(x + perturbation * signs, Occasion(purpose, slot, 2 * call), ()).copy()
        behind = self._call(x - perturbation * signs, Occasion(purpose, slot, 2 * call + 1), ())
        return signs * ((behind - ahead) / (2 * perturbation))[:, None]

    def _measure(self, x: Floats, occasion: Occasion, perturbation: float) -> Floats:
        """Central differences along each axis, with the same random numbers on both sides."""
        descent = np.empty_like(x)
        for axis in range(x.shape[1]):
            moved = x.copy()
            moved[:, axis] -= perturbation
            descent[:, axis] = self._call(moved, occasion, ())
            moved[:, axis] += 2 * perturbation
            descent[:, axis] -= self._call(moved, occasion, ())
        return descent / (2 * perturbation)


def _out_of_domain(error: BaseException) -> bool:
    """What the math module and NumPy's linear algebra raise where NumPy would give NaN."""
    from_math = isinstance(error, ValueError) and str(error).startswith(("math ", "expected a "))
    return from_math or isinstance(error, OverflowError | np.linalg.LinAlgError)


def _longest(rows: Floats) -> float:
    return float(np.linalg.norm(rows, axis=1).max())


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)
