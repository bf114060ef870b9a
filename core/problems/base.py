"""The two halves of a problem: the agents' part, which holds the data, and the conductor's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from rootmesh.core.draws import Draws
from rootmesh.core.orders import Inquiry, Record
from rootmesh.core.scenario import Scenario
from rootmesh.topologies.arrays import Floats, Ints

if TYPE_CHECKING:
    from rootmesh.core.network import Network
    from rootmesh.core.regression.model import Model


class LocalProblem(ABC):
    """What one block's agents know. Arrays have a row for every agent of `span`, present or not.

    The constructor reads the agents' data, so that bad input shows before a run starts.
    """

    def __init__(
        self, scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
    ) -> None:
        self.scenario = scenario
        self.names = names
        self.span = span
        self.draws = Draws(scenario.seed)
        self.present: Ints = np.arange(len(span))
        """The rows of the agents that are up. Answers cover only these."""
        self.facts: Record = {}

    def prepare(self, facts: Record) -> None:
        """Take in what the survey found. It comes before the first slot, and when refreshed."""
        self.facts = facts

    def save(self) -> Record:
        """What a checkpoint must hold beside the agents' state."""
        return {}

    def restore(self, saved: Record) -> None:  # noqa: B027
        """Take up what `save` gave, before any question. Old checkpoints give an empty record."""

    @abstractmethod
    def answer(self, topic: str, arguments: Record) -> Record:
        """Answer an `Ask`. Answers depend on no earlier one, as a block may have restarted."""

    @abstractmethod
    def observe(self, x: Floats, slot: int, perturbation: float) -> Floats:
        """Each agent's observation at its own row of `x`. The caller does not change it."""


@dataclass(frozen=True)
class Situation:
    """Where the present agents stand at a review."""

    slot: int
    present: int
    centre: Floats
    disagreement: float
    perturbation: float


@dataclass(frozen=True)
class Assessment:
    """Where the solution lies, going by a check that does not trust the run."""

    solution: Floats | None
    uncertainty: float = 0.0
    """The standard error of `solution`."""
    residual: float = 0.0
    """The norm of the agents' mean observation at the centre."""
    flaw: str | None = None
    """Why this place cannot be an answer however near it is, and what to change."""
    repelling: bool = False


class Tuning(Struct, frozen=True):
    """An automatic step, γ = 1 / (1/ceiling + t/scale) after t slots, and what goes with it."""

    gain: Floats
    ceiling: float
    scale: float
    bound: float
    recency: float
    """The average weighs the iterate of slot t by about t^(recency − 1)."""
    perturbation: float = 0.0
    travelling: bool = False
    """The agents are still well on their way, so the step should not shrink yet."""
    stretch: int = 1
    """How many times longer than usual the next tuning can wait."""
    memory: Record = {}
    """For the problem's next tuning."""


def rounded(value: float) -> float:
    """Sums over blocks differ in their last bits with the packing; settings must not."""
    mantissa, exponent = np.frexp(value)
    return float(np.ldexp(np.round(mantissa * 4096) / 4096, exponent))


@dataclass(frozen=True)
class Conclusion:
    """What a problem adds to the result."""

    details: Record = field(default_factory=dict)
    """Plain values for result.json."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the closing summary."""
    orientation: Floats | None = None
    """A sign for each coordinate of the reported estimates."""
    model: "Model | None" = None


class Problem(ABC):
    """The conductor's half. It sees the data only through the blocks' answers."""

    automatic_step = True
    """Whether `tune` chooses the step when the scenario gives none."""
    live = False
    """Whether the data grows during the run."""
    if_stalled = "Try the default algorithm, or a start nearer to the solution."
    """The advice for agents that stopped short, when the scenario gives no step."""

    def __init__(self, scenario: Scenario, network: "Network") -> None:
        self.scenario = scenario
        self.network = network

    @abstractmethod
    def survey(self) -> Inquiry[Record]:
        """The facts that all agents must share, `dimension` among them. It runs before slot 1.

        `reset` replaces zero as the default reset point, and `nudge` is added to the user's own.
        `alike` says that the solution is the same whichever agents are present.
        """

    def refresh(self, facts: Record) -> Inquiry[Record]:
        """The facts for the agents now present and the data they now have, or `facts` itself."""
        yield from ()
        return facts

    @abstractmethod
    def assess(self, facts: Record, situation: Situation, effort: int) -> Inquiry[Assessment]:
        """Locate the present agents' solution, with about `effort` observations each at most."""

    def tune(self, facts: Record, situation: Situation, last: Tuning | None) -> Inquiry[Tuning]:
        raise NotImplementedError(f"{self.scenario.kind} has no automatic step")

    def conclude(self, facts: Record, situation: Situation) -> Inquiry[Conclusion]:
        yield from ()
        return Conclusion()
