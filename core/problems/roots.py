"""The conductor's half of `root` and `minimize`. A minimum is a root of minus the gradient."""

from dataclasses import replace

from rootmesh.core.orders import Inquiry, Record
from rootmesh.core.problems.base import Assessment, Problem, Situation, Tuning
from rootmesh.core.problems.root_check import Effort, locate_root
from rootmesh.core.problems.root_tuning import tune_root
from rootmesh.core.scenario import FunctionSettings, MinimizeSettings

_LEAST_EFFORT = 64


class RootProblem(Problem):
    def survey(self) -> Inquiry[Record]:
        assert isinstance(self.scenario.problem, FunctionSettings)
        yield from ()
        return {"dimension": self.scenario.problem.dimension}

    def assess(self, facts: Record, situation: Situation, effort: int) -> Inquiry[Assessment]:
        if not isinstance(self.scenario.problem, MinimizeSettings):
            situation = replace(situation, perturbation=0.0)
        most = max(effort, _LEAST_EFFORT)
        spent = Effort(most if self.scenario.thorough else most // 100, most)
        return (yield from locate_root(situation, self.scenario.tolerance_in_force, spent))

    def tune(self, facts: Record, situation: Situation, last: Tuning | None) -> Inquiry[Tuning]:
        settings = self.scenario.problem
        unset = isinstance(settings, MinimizeSettings) and settings.perturbation is None
        return (yield from tune_root(situation, self.scenario.tolerance_in_force, last, unset))
