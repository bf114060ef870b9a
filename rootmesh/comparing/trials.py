"""Running every variant of a scenario over several seeds, on any executor."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import ExitStack
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from loky import ProcessPoolExecutor

from rootmesh import api, catalogue
from rootmesh.arrays import Floats
from rootmesh.control.preparation import network_of
from rootmesh.errors import InputError, RunError
from rootmesh.launch.threads import ONE_BLAS_THREAD
from rootmesh.scenarios import loading
from rootmesh.schema.scenario import Scenario

MOST_RUNS = 100_000


class Variant(NamedTuple):
    settings: dict[str, str]
    """What sets it apart: the algorithm, and the value of each varied key."""
    scenario: Scenario

    @property
    def name(self) -> str:
        algorithm, *others = self.settings.items()
        return ", ".join([algorithm[1], *(f"{key}={value}" for key, value in others)])


class Trial(NamedTuple):
    """What is kept of one run."""

    seed: int
    verdict: str
    cause: str
    figures: dict[str, float]
    """The error and disagreement at the end, and what the run cost."""
    curve: dict[str, Floats]
    """slot, bytes and error over the run."""


def variants_of(
    scenario: Scenario, algorithms: Sequence[Any], vary: Mapping[str, Sequence[Any]], repeats: int
) -> list[Variant]:
    """Every combination. A bad one is refused before any run starts."""
    if "seed" in vary:
        raise InputError("Seeds are varied by `repeats`, counting up from the scenario's seed.")
    choices = {"algorithm.name": algorithms or [scenario.algorithm.name], **vary}
    for key, values in choices.items():
        if isinstance(values, str) or not len(values):
            raise InputError(f"Give a list of one or more values for {key}.")
    if not 1 <= (runs := repeats * int(np.prod([len(v) for v in choices.values()]))) <= MOST_RUNS:
        raise InputError(f"A comparison takes 1 to {MOST_RUNS:,} runs, not {runs:,}.")
    variants = []
    for values in itertools.product(*choices.values()):
        changes = dict(zip(choices, values, strict=True))
        varied = loading.vary(scenario, {"thorough": True} | changes)
        network_of(varied)
        del changes["algorithm.name"]
        named = {key: getattr(value, "__name__", str(value)) for key, value in changes.items()}
        variants.append(Variant({"algorithm": catalogue.algorithm_name(varied)} | named, varied))
    return variants


def run_trials(
    variants: list[Variant],
    repeats: int,
    executor: Executor | None,
    on_progress: Callable[[int, int], None] | None,
) -> list[list[Trial]]:
    with ExitStack() as ending:
        # Unlike the standard pool, loky's needs no __main__ guard and can end its workers.
        if (pool := executor) is None:
            pool = own = ProcessPoolExecutor(env=ONE_BLAS_THREAD)
            ending.callback(own.shutdown, kill_workers=True)
        # Packed here, so that lambdas and classes reach the workers of any executor.
        packed = [cloudpickle.dumps(variant) for variant in variants]
        futures = [
            [pool.submit(_trial, one, repeat) for repeat in range(repeats)] for one in packed
        ]
        pending = list(itertools.chain(*futures))
        for future in pending if executor is not None else ():
            ending.callback(future.cancel)
        for done, future in enumerate(as_completed(pending), 1):
            future.result()
            if on_progress:
                on_progress(done, len(pending))
        return [[future.result() for future in row] for row in futures]


def _trial(packed: bytes, repeat: int) -> Trial:
    variant: Variant = cloudpickle.loads(packed)
    seed = variant.scenario.seed + repeat
    try:
        result = api.simulate(loading.vary(variant.scenario, {"seed": seed}))
    except (InputError, RunError) as error:
        raise type(error)(f"With {variant.name} and seed {seed}: {error}") from None
    figures = {
        "error": np.inf if result.error is None else result.error,
        "disagreement": np.nan_to_num(result.disagreement, nan=np.inf, posinf=np.inf),
        "slots": result.slots,
        "bytes": result.traffic["bytes"],
        "coordinator_bytes": result.traffic["coordinator_bytes"],
        "calls": sum(result.calls.values()),
        **{f"calls_{purpose}": calls for purpose, calls in result.calls.items()},
        "seconds": result.seconds,
    }
    curve = {name: result.trace[name] for name in ("slot", "bytes", "error")}
    if result.error is None:  # The trace then has only the distance from the final estimate.
        curve["error"] = np.full_like(curve["error"], np.inf)
    return Trial(seed, result.verdict, result.cause, figures, curve)
