"""Where PCA's rows come from. Each source gives arrays of shape (agents, rows, columns)."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from rootmesh.core import limits
from rootmesh.core.data import census
from rootmesh.core.data.holdings import load_holdings
from rootmesh.core.draws import Draws, Occasion, Purpose
from rootmesh.core.errors import InputError
from rootmesh.core.orders import Record
from rootmesh.core.scenario import PcaSettings, Scenario
from rootmesh.topologies.arrays import Floats

_IDLE_SECONDS = 0.02


class Rows(ABC):
    """Rows come centred, scaled and weighted, so that UᵀU averages to the pooled covariance."""

    def prepare(self, facts: Record) -> None:  # noqa: B027
        """Take in the pooled mean and scale."""

    @abstractmethod
    def factors(self) -> Floats:
        """Rows that stand for all that an agent has: a stack for each agent, or one for all."""

    @abstractmethod
    def in_slot(self, slot: int) -> Floats: ...


def covariance_factor(covariance: Any, standardize: bool) -> Floats:
    """A matrix F with FᵀF = covariance."""
    try:
        matrix = np.asarray(covariance, float)
    except (TypeError, ValueError) as error:
        raise InputError("problem.covariance must be a square matrix of numbers.") from error
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1] <= limits.COLUMNS:
        raise InputError(
            f"problem.covariance must be square, with at most {limits.COLUMNS:,} rows. "
            f"Its shape is {matrix.shape}."
        )
    size = np.abs(matrix).max()
    if not 0 < size < np.inf or np.abs(matrix - matrix.T).max() > 1e-6 * size:
        raise InputError("problem.covariance must be finite, symmetric and not all zero.")
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -1e-6 * size:
        raise InputError(f"problem.covariance has the negative eigenvalue {values[0]:.3g}.")
    # Unlike its eigenvectors, a matrix's symmetric root is the same on every machine.
    factor: Floats = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    if standardize:
        deviations = np.sqrt(matrix.diagonal().clip(0))
        factor /= np.where(deviations > 0, deviations, np.inf)
    return factor


class GaussianStream(Rows):
    def __init__(self, settings: PcaSettings, span: range, draws: Draws) -> None:
        self._factor = covariance_factor(settings.covariance, settings.standardize)
        self._batch = settings.batch or 1
        self._agents, self._draws = np.arange(span.start, span.stop), draws

    def factors(self) -> Floats:
        return self._factor[None]

    def in_slot(self, slot: int) -> Floats:
        shape = (len(self._agents), self._batch, len(self._factor))
        rng = self._draws.rows(Occasion(Purpose.OBSERVATION, slot), self._agents)
        white = rng.standard_normal(shape).reshape(-1, shape[2])
        rows: Floats = white @ (self._factor / self._batch**0.5)
        return rows.reshape(shape)


class HeldRows(Rows):
    """All of each agent's rows in every slot, as the triangle R of [1, rows] = QR.

    R has the same products as the rows, takes new ones cheaply, and can be centred afterwards.
    """

    def __init__(self, agents: int, columns: int) -> None:
        self._triangles = [np.empty((0, columns + 1))] * agents
        self._counts = np.zeros(agents, np.int64)
        self._facts: Record = {}
        self._factors: Floats | None = None

    def absorb(self, agent: int, rows: Floats) -> None:
        if len(rows):
            stack = np.vstack([self._triangles[agent], np.insert(rows, 0, 1, axis=1)])
            self._triangles[agent] = np.asarray(np.linalg.qr(stack, mode="r"))
            self._counts[agent] += len(rows)
            self._factors = None

    @abstractmethod
    def census(self) -> Record: ...

    def moments(self) -> Record:
        stacks = self._stacked()
        means = stacks[:, 0, 1:] / np.where(self._counts > 0, stacks[:, 0, 0], 1)[:, None]
        return {"counts": self._counts, "means": means, "squares": (stacks[:, 1:, 1:] ** 2).sum(1)}

    def prepare(self, facts: Record) -> None:
        self._facts, self._factors = facts, None

    def factors(self) -> Floats:
        if self._factors is None:
            stacks, facts = self._stacked(), self._facts
            centred = stacks[:, :, 1:] - stacks[:, :, :1] * facts["mean"]
            self._factors = centred * (facts["weights"] / np.sqrt(facts["rows_per_agent"]))
        return self._factors

    def in_slot(self, slot: int) -> Floats:
        return self.factors()

    def _stacked(self) -> Floats:
        depth = max(1, *map(len, self._triangles))
        stacks = np.zeros((len(self._triangles), depth, self._triangles[0].shape[1]))
        for stack, triangle in zip(stacks, self._triangles, strict=True):
            stack[: len(triangle)] = triangle
        return stacks


class StoredRows(HeldRows):
    """Tables that are read once. With `batch`, each slot draws that many of an agent's rows."""

    def __init__(
        self,
        scenario: Scenario,
        names: Sequence[str],
        span: range,
        own_data: str | None,
        draws: Draws,
    ) -> None:
        assert isinstance(scenario.problem, PcaSettings)
        holdings = load_holdings(scenario, names, span, own_data)
        super().__init__(len(span), len(holdings.columns))
        for agent, rows in enumerate(holdings.rows):
            self.absorb(agent, rows)
        self._census = census.summarise(holdings)
        self._batch = scenario.problem.batch
        self._agents, self._draws = np.arange(span.start, span.stop), draws
        # The spare row is drawn, with weight zero, by agents that have none.
        spare = np.zeros((1, len(holdings.columns)))
        self._rows = np.concatenate([*holdings.rows, spare]) if self._batch else spare
        self._firsts = np.cumsum(self._counts) - self._counts

    def census(self) -> Record:
        return self._census

    def in_slot(self, slot: int) -> Floats:
        if self._batch is None:
            return self.factors()
        rng = self._draws.rows(Occasion(Purpose.OBSERVATION, slot), self._agents)
        picks = rng.random((len(self._agents), self._batch)) * self._counts[:, None]
        rows = self._rows[self._firsts[:, None] + picks.astype(np.int64)] - self._facts["mean"]
        shares = np.sqrt(self._counts / (self._facts["rows_per_agent"] * self._batch))
        weighted: Floats = rows * self._facts["weights"] * shares[:, None, None]
        return weighted


class FollowedRows(HeldRows):
    """Growing files or standard input. Each slot takes in the rows that have come."""

    def __init__(
        self, scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
    ) -> None:
        from rootmesh.core.data.following import followers

        self._followers = followers(scenario, names, span, own_data)
        self._paced = scenario.period > 0
        super().__init__(len(span), len(self._followers[0].columns))

    def census(self) -> Record:
        if not self._counts.any():
            self._followers[0].wait(2)
            self._take()
        return {
            "columns": self._followers[0].columns,
            "left_out": sum(follower.left_out for follower in self._followers),
            "ended": all(follower.ended for follower in self._followers),
        }

    def in_slot(self, slot: int) -> Floats:
        if not self._take() and not self._paced and not self._followers[0].ended:
            threading.Event().wait(_IDLE_SECONDS)  # Or all slots would pass before the next row.
        return self.factors()

    def _take(self) -> bool:
        before = self._counts.sum()
        for agent, follower in enumerate(self._followers):
            self.absorb(agent, follower.take())
        return bool(self._counts.sum() > before)
