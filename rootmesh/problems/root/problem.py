"""The conductor's half of `root` and `minimize`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.arrays import Floats
from rootmesh.control.review import deviations_from
from rootmesh.errors import InputError
from rootmesh.problems import starting, tolerance
from rootmesh.problems.base import Assessment, Conclusion, Problem, Situation, Tuning
from rootmesh.problems.root.check import locating as check
from rootmesh.problems.root.probing import Prober
from rootmesh.problems.root.site import Care, Request, visit
from rootmesh.problems.root.tuning import choosing as tuning
from rootmesh.problems.tolerance import ERRORS
from rootmesh.schema import limits
from rootmesh.schema.scenario import FunctionSettings, MinimizeSettings, Scenario
from rootmesh.topologies.names import a_few

if TYPE_CHECKING:
    from rootmesh.data.networks.network import Network

_LEAST_EFFORT = 64
_HOPEFUL = 1.5
"""A tuning knows the allowed distances only roughly."""
_WHOLE_UP_TO = {"root": 256, "minimize": 64}
"""The whole Jacobian takes 2n calls, or 4n² of a cost. A Krylov space is cheaper beyond these."""


class RootProblem(Problem):
    def __init__(self, scenario: Scenario, network: "Network") -> None:
        super().__init__(scenario, network)
        assert isinstance(scenario.problem, FunctionSettings)
        self._settings = scenario.problem
        self._given = partial(tolerance.given, scenario)

    def survey(self) -> Inquiry[Record]:
        yield from ()
        scenario = self.scenario
        facts: Record = {"dimension": self._settings.dimension}
        facts["by_scatter"] = scenario.tolerance is None and scenario.within is None
        if scenario.algorithm.step is None:
            starts = self._starts(facts)
            facts["reset"] = (starts.min(axis=0) + starts.max(axis=0)) / 2
        return facts

    def promising(self, facts: Record, situation: Situation) -> Inquiry[bool]:
        if not facts.get("by_scatter"):
            return (yield from super().promising(facts, situation))
        if situation.slot < _LEAST_EFFORT:
            return False
        if situation.tuning is None or "allowed" not in situation.tuning.memory:
            return True
        memory = situation.tuning.memory
        noise = ERRORS * memory["doubts"] * np.sqrt(tuning.CARE.groups / situation.slot)
        apart = (yield from deviations_from(situation.centre)).coordinates
        return bool((np.maximum(apart, noise) <= _HOPEFUL * memory["allowed"]).all())

    def assess(self, facts: Record, situation: Situation, effort: int) -> Inquiry[Assessment]:
        prober = Prober(situation.slot, situation.present)
        site = yield from visit(prober, self._request(facts, situation, check.CARE))
        found = Assessment(None, residual=np.nan, flaw=check.NOT_FINITE)
        if site is not None and not prober.down:
            most = max(effort, _LEAST_EFFORT)
            demands = check.Demands(
                given=self._given,
                by_scatter=facts.get("by_scatter", False),
                whole=facts["dimension"] <= _WHOLE_UP_TO[self.scenario.kind],
                start=starting.reset_point(self.scenario, facts),
                least_effort=most if self.scenario.thorough else 0,
                most_effort=most,
            )
            found = yield from check.locate_root(site, demands)
        if not prober.down:
            return found
        names = a_few(self.network.names, np.array(sorted(prober.down)))
        flaw = (
            f"The check got no reading from {names}: the sensor is down, or the function is not "
            "finite near the agents. Set algorithm.start to a point well inside its domain."
        )
        everyone = len(prober.down) == situation.present
        if everyone and situation.slot >= limits.SLOTS_WITHOUT_READING:
            yield from self._require_returns(situation)
        return Assessment(None, residual=np.nan if everyone else 0.0, flaw=flaw)

    def tune(self, facts: Record, situation: Situation, last: Tuning | None) -> Inquiry[Tuning]:
        reset, settings = starting.reset_point(self.scenario, facts), self._settings
        own = isinstance(settings, MinimizeSettings) and settings.perturbation is None
        setting = tuning.Setting(reset, self._given, facts.get("by_scatter", False), own)
        prober = Prober(situation.slot, situation.present)
        site = yield from visit(prober, self._request(facts, situation, tuning.CARE))
        found = None
        if site is not None and len(prober.down) < situation.present:
            found = yield from tuning.tune_root(site, situation, setting)
        return found or last or tuning.untuned(situation, reset)

    def conclude(self, facts: Record, situation: Situation) -> Inquiry[Conclusion]:
        yield from self._require_returns(situation)
        return Conclusion()

    def _require_returns(self, situation: Situation) -> Inquiry[None]:
        """A function that has never given a reading has a bug, and no gap."""
        answers = yield Ask("returns")
        if all(answer["only_none"] for answer in answers):
            raise InputError("The function returned None in every call. It must return numbers.")

    def _starts(self, facts: Record) -> Floats:
        starts = starting.start_points(self.scenario, facts, len(self.network.names))
        return starts if starts.strides[0] else starts[:1]

    def _request(self, facts: Record, situation: Situation, care: Care) -> Request:
        way = np.abs(self._starts(facts) - situation.centre).max(axis=0)
        guess = situation.tuning.memory.get("lengths") if situation.tuning else None
        cost = isinstance(self._settings, MinimizeSettings)
        return Request(situation.centre, way, guess, cost, care)
