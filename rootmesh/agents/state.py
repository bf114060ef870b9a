"""The state of a block's agents, and the estimates that they report."""

from typing import Any

import numpy as np

from rootmesh.agents.orders import Rewire
from rootmesh.algorithms.base import Algorithm, Slot, State
from rootmesh.arrays import Floats, Ints, Record
from rootmesh.errors import InputError, RunError
from rootmesh.problems import starting, user_code
from rootmesh.problems.base import LocalProblem

_LEVELS = "truncations"
"""The entry of an algorithm's state that holds its levels (see mixing.py), if it has any."""


class Agents:
    """Runs the algorithm, averages its iterates, and holds absent agents still."""

    def __init__(self, problem: LocalProblem[Any, Any], algorithm: type[Algorithm]) -> None:
        run, span = problem.run, problem.span
        self._problem, problem.estimates = problem, self._present_estimates
        problem.levels = lambda: self.levels[problem.present]
        reset = starting.reset_point(run.algorithm, problem.facts)
        self._algorithm = algorithm(problem, reset)
        start = starting.start_points(run.algorithm, problem.facts, len(run.names))
        self._level_zero = np.zeros(len(span), np.int64)
        self._state: State = self._algorithm.start(start[span.start : span.stop].copy())
        self.observes_ahead = self._algorithm.observes_ahead
        message = self._algorithm.message(self._state)
        if np.ndim(message) != 2 or len(message) != len(span):
            raise InputError("The algorithm's message must be an array with a row for each agent.")
        self._average: Floats | None = None
        self._absent = np.empty(0, np.int64)
        self._held = np.empty((0, len(reset)))
        self._estimates: Floats | None = None

    @property
    def levels(self) -> Ints:
        return self._state.get(_LEVELS, self._level_zero)

    @property
    def finite(self) -> bool:
        # An algorithm with levels resets values that overflow, so no slot needs to look for them.
        return _LEVELS in self._state or all(
            np.isfinite(part).all() for part in self._state.values()
        )

    def message(self) -> Floats:
        return np.asarray(self._algorithm.message(self._state), float)

    def reset_message(self) -> Floats:
        return self._algorithm.reset_message(self.message().shape[1])

    def estimates(self) -> Floats:
        if self._estimates is None:
            rows = self._algorithm.estimate(self._state) if self._average is None else self._average
            if np.iscomplexobj(rows):
                raise InputError("The algorithm's estimates must be real, and are complex.")
            if len(self._absent):
                rows = rows.copy()
                rows[self._absent] = self._held
            self._estimates = rows
        return self._estimates

    def _present_estimates(self) -> Floats:
        return self.estimates()[self._problem.present] if len(self._absent) else self.estimates()

    def observe_ahead(self, slot: Slot) -> None:
        slot.observe_ahead(self._state["x"])

    def update(self, mixed: Floats, slot: Slot, averaging: float | None) -> None:
        levels = self.levels
        self._estimates = None
        try:
            self._state = self._algorithm.update(self._state, mixed, slot)
        except (InputError, RunError):
            raise
        except Exception as error:
            names, span = self._problem.run.names, self._problem.span
            agents = [names[span[0]], names[span[-1]]]
            raise user_code.failure(error, "algorithm", agents, f"in slot {slot.number}") from error
        if averaging is None:
            return
        iterate = self._algorithm.estimate(self._state)
        if self._average is None or averaging == 1:
            self._average = iterate.copy()
            return
        self._average += averaging * (iterate - self._average)
        if self.levels is not levels:
            risen = self.levels > levels
            self._average[risen] = iterate[risen]

    def restart(self, order: Rewire) -> None:
        """Begin an epoch from the current estimates."""
        x, levels = self.estimates().copy(), self.levels.copy()
        joining = self._rows(order.joining)
        if len(joining):
            x[joining], levels[joining] = order.centre, order.level
        self._mark_absent(self._rows(order.absent))
        self._held = x[self._absent]
        self._state = self._algorithm.start(x)
        if _LEVELS in self._state:
            self._state[_LEVELS] = levels
        self._average = self._estimates = None

    def _mark_absent(self, rows: Ints) -> None:
        self._absent = rows
        self._problem.present = np.delete(np.arange(len(self._problem.span)), self._absent)

    def _rows(self, agents: Ints) -> Ints:
        span = self._problem.span
        return agents[(agents >= span.start) & (agents < span.stop)] - span.start

    def save(self) -> Record:
        return {
            "state": self._state,
            "average": self._average,
            "absent": self._absent,
            "held": self._held,
        }

    def restore(self, saved: Record) -> None:
        self._state, self._average, self._held = saved["state"], saved["average"], saved["held"]
        self._mark_absent(saved["absent"])
        self._estimates = None
