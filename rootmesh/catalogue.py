"""From names in a scenario to the code behind them. Each module loads only when it is used."""

from pkgutil import resolve_name

from rootmesh.algorithms.base import Algorithm
from rootmesh.errors import InputError
from rootmesh.problems import user_code
from rootmesh.problems.base import LocalProblem, Problem
from rootmesh.schema.scenario import Scenario
from rootmesh.schema.suggestions import did_you_mean

ALGORITHMS = {
    "dsaawet": "dsaawet:Dsaawet",
    "dsaa": "dsaa:Dsaa",
    "tracking": "tracking:Tracking",
    "moments": "moments:Moments",
    "dt-dcl": "dt_dcl:DtDcl",
    "ct-dcl": "ct_dcl:CtDcl",
    "dac": "dac:Dac",
    "admm": "admm:Admm",
    "admm-average": "admm_average:AdmmAverage",
}

_PROBLEMS = {
    "root": ("problems.root.problem:RootProblem", "problems.root.local:LocalRoot"),
    "minimize": ("problems.root.problem:RootProblem", "problems.root.local:LocalCost"),
    "pca": ("problems.pca.problem:PcaProblem", "problems.pca.local:LocalPca"),
    "regression": (
        "problems.regression.problem:RegressionProblem",
        "problems.regression.local:LocalRegression",
    ),
}


def problem_class(scenario: Scenario) -> type[Problem]:
    found: type[Problem] = resolve_name("rootmesh." + _PROBLEMS[scenario.kind][0])
    return found


def local_problem_class(scenario: Scenario) -> type[LocalProblem]:
    found: type[LocalProblem] = resolve_name("rootmesh." + _PROBLEMS[scenario.kind][1])
    return found


def default_algorithm(kind: str) -> str:
    return "moments" if kind == "regression" else "dsaawet"


def algorithm_name(scenario: Scenario) -> str:
    name = scenario.algorithm.name or default_algorithm(scenario.kind)
    return name if isinstance(name, str) else getattr(name, "__name__", repr(name))


def algorithm_class(scenario: Scenario) -> type[Algorithm]:
    name = scenario.algorithm.name or default_algorithm(scenario.kind)
    if isinstance(name, str) and ":" not in name:
        if name not in ALGORITHMS:
            hint = did_you_mean(name.lower(), ALGORITHMS) or f"Use {', '.join(ALGORITHMS)}."
            raise InputError(f"There is no algorithm {name!r}. {hint}")
        found = resolve_name("rootmesh.algorithms." + ALGORITHMS[name])
    else:
        found = user_code.resolve(name, scenario.folder, "algorithm.name")
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise InputError(f"algorithm.name must name a subclass of rootmesh.Algorithm: {name!r}.")
    if scenario.kind not in found.kinds:
        raise InputError(
            f"{algorithm_name(scenario)} does not solve {scenario.kind} problems. "
            f"Use {default_algorithm(scenario.kind)}, the default."
        )
    return found
