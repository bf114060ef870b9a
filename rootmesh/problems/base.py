"""The two halves of a problem: the agents' part, which holds the data, and the conductor's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
from msgspec import Struct

from rootmesh.agents.orders import Inquiry, Record, Steering
from rootmesh.arrays import Floats, Ints
from rootmesh.control.review import norm
from rootmesh.problems.draws import Draws
from rootmesh.problems.tolerance import Tolerance, given
from rootmesh.schema.scenario import Scenario

if TYPE_CHECKING:
    from rootmesh.data.networks.network import Network
    from rootmesh.problems.regression.model import Model


_Numbers = TypeVar("_Numbers", float, Floats)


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

    def steer(self, steering: Steering) -> None:  # noqa: B027
        """Take in the settings for the slots of a window."""

    def take_counts(self) -> dict[str, int]:
        """The `calls` of the user's function and the slots `unread`, since this was last asked."""
        return {}

    def gap_lengths(self) -> Ints | None:
        """The slots for which each row has now been without a reading, if any has had a gap."""
        return None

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
    tuning: "Tuning | None" = None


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
    tolerance: Tolerance | None = None
    """By default, the scenario's."""
    doubts: Floats | None = None
    """The standard error of each coordinate, where that is known."""
    equation_doubts: Floats | None = None
    slack: Floats | float = 0.0
    """What else each coordinate of `solution` may be off by. It is infinite along a flat set."""
    noisy: bool = False
    """Whether noise hides the slopes, so that `solution` is only a guess."""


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
    """How many times longer than usual the next tuning can wait. With 0 it is due soonest."""
    memory: Record = {}
    """For the problem's next tuning."""
    centred: bool = False
    directions: Floats | None = None
    """These two go into the `Steering`."""
    haste: float = 1.0
    """The factor by which the clock is set back, for agents that have far to go."""


def rounded(value: _Numbers) -> _Numbers:
    """Sums over blocks differ in their last bits with the packing; settings must not."""
    mantissa, exponent = np.frexp(value)
    near = np.ldexp(np.round(mantissa * 4096) / 4096, exponent)
    return cast(_Numbers, near if np.ndim(near) else float(near))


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
        `alike` says that the solution is the same whichever agents are present. `by_scatter` says
        that the check sets the tolerance.
        """

    def refresh(self, facts: Record) -> Inquiry[Record]:
        """The facts for the agents now present and the data they now have, or `facts` itself."""
        yield from ()
        return facts

    def promising(self, facts: Record, situation: Situation) -> Inquiry[bool]:
        """Whether the agents agree so well that a check might pass."""
        yield from ()
        allowed = given(self.scenario, situation.centre)
        return situation.disagreement <= min(
            allowed.radius, norm(allowed.by_coordinate(len(situation.centre)))
        )

    @abstractmethod
    def assess(self, facts: Record, situation: Situation, effort: int) -> Inquiry[Assessment]:
        """Locate the present agents' solution, with about `effort` observations each at most."""

    def tune(self, facts: Record, situation: Situation, last: Tuning | None) -> Inquiry[Tuning]:
        raise NotImplementedError(f"{self.scenario.kind} has no automatic step")

    def conclude(self, facts: Record, situation: Situation) -> Inquiry[Conclusion]:
        yield from ()
        return Conclusion()
