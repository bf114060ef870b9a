"""The keys of a scenario that regression reads in its own way."""

from rootmesh.errors import InputError
from rootmesh.schema.scenario import RegressionSettings, Scenario


def settings_of(scenario: Scenario) -> RegressionSettings:
    assert isinstance(scenario.problem, RegressionSettings)
    return scenario.problem


def targets_of(scenario: Scenario) -> list[str]:
    target = settings_of(scenario).target
    targets = [target] if isinstance(target, str) else target
    if not targets or len(set(targets)) < len(targets):
        raise InputError("problem.target must name at least one column, and each only once.")
    return targets


def step_varies(scenario: Scenario) -> bool:
    step = scenario.algorithm.step
    return step is not None and step.power != 0
