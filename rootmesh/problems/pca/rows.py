"""Where PCA's rows come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import structs

from rootmesh.arrays import Floats, Ints, Record
from rootmesh.data.local_rows import load_rows, refuse_changed
from rootmesh.errors import InputError
from rootmesh.problems.base import Run
from rootmesh.problems.draws import Draws, Occasion, Purpose, RowGenerator
from rootmesh.problems.pca.covariances import Covariances, Factors, Matrices
from rootmesh.problems.pca.settings import PcaFacts, PcaSettings
from rootmesh.schema import limits

_PIECE_FLOATS = 1 << 20
"""Batches are drawn in pieces of at most this size."""


class Rows(ABC):
    """Rows come centred, scaled and weighted, so that UᵀU averages to the pooled covariance."""

    def prepare(self, facts: PcaFacts) -> None:  # noqa: B027
        """Take in the pooled mean and scale."""

    def save(self) -> Record:
        return {}

    def restore(self, saved: Record) -> None:  # noqa: B027
        """Take up what `save` gave."""

    @abstractmethod
    def covariances(self) -> Covariances:
        """UᵀU over all that an agent has: one for each agent, or one that all share."""

    @abstractmethod
    def total(self, agents: Ints) -> Covariances:
        """The sum of these agents' covariances."""

    @abstractmethod
    def times(self, vectors: Floats, slot: int) -> Floats:
        """UᵀU times each agent's vectors, where U holds the rows that it sees in this slot."""


class Batches:
    """Random rows for each agent in each slot."""

    def __init__(self, size: int, span: range, draws: Draws) -> None:
        self.size, self._agents, self._draws = size, np.arange(span.start, span.stop), draws

    def times(
        self,
        vectors: Floats,
        slot: int,
        draw: Callable[[RowGenerator, slice, tuple[int, int]], Floats],
    ) -> Floats:
        """`draw` gives the rows of a slice of the agents, for a shape (agents, rows)."""
        images, columns = np.zeros(vectors.shape), vectors.shape[2]
        length = min(self.size, _PIECE_FLOATS // columns)
        together = _PIECE_FLOATS // (length * columns)
        for first in range(0, len(vectors), together):
            part = slice(first, first + together)
            agents = self._agents[part]
            rng = self._draws.rows(Occasion(Purpose.OBSERVATION, slot), agents)
            for start in range(0, self.size, length):
                rows = draw(rng, part, (len(agents), min(length, self.size - start)))
                images[part] += Factors(rows).times(vectors[part])
        return images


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
        self._batches = Batches(settings.batch or 1, span, draws)
        self._covariance = (self._factor.T @ self._factor)[None]
        self._weighted = self._factor / self._batches.size**0.5

    def covariances(self) -> Covariances:
        return Matrices(self._covariance)

    def total(self, agents: Ints) -> Covariances:
        return Matrices(len(agents) * self._covariance)

    def times(self, vectors: Floats, slot: int) -> Floats:
        return self._batches.times(vectors, slot, self.draw)

    def draw(self, rng: RowGenerator, agents: slice, shape: tuple[int, int]) -> Floats:
        columns = len(self._factor)
        white = rng.standard_normal((*shape, columns)).reshape(-1, columns)
        rows: Floats = white @ self._weighted
        return rows.reshape(*shape, columns)


class HeldRows(Rows):
    """All of each agent's rows in every slot, as the triangle R of [1, rows] = QR.

    R has the same products as the rows, takes new ones cheaply, and can be centred afterwards.
    """

    def __init__(self) -> None:
        self._facts: PcaFacts
        self._covariances: Covariances | None = None
        self._total: tuple[Ints, Covariances] | None = None

    def clear(self, agents: int, columns: int) -> None:
        self._triangles = [np.empty((0, columns + 1))] * agents
        self._counts = np.zeros(agents, np.int64)

    def absorb(self, agent: int, rows: Floats) -> None:
        if len(rows):
            stack = np.vstack([self._triangles[agent], np.insert(rows, 0, 1, axis=1)])
            self._triangles[agent] = np.asarray(np.linalg.qr(stack, mode="r"))
            self._counts[agent] += len(rows)
            self._covariances = self._total = None

    @abstractmethod
    def to_compare(self) -> tuple[dict[int, Floats], bool]:
        """Each agent's rows, and whether they are all one file."""

    def moments(self) -> tuple[Ints, Floats, Floats]:
        """Each agent's count of rows, their mean, and their squared distances from it."""
        stacks = self._stacked()
        means = stacks[:, 0, 1:] / np.where(self._counts > 0, stacks[:, 0, 0], 1)[:, None]
        return self._counts, means, (stacks[:, 1:, 1:] ** 2).sum(1)

    def prepare(self, facts: PcaFacts) -> None:
        self._facts = facts
        self._covariances = self._total = None

    def covariances(self) -> Covariances:
        if self._covariances is None:
            facts, columns = self._facts, len(self._facts.mean)
            # Form and depth follow from the facts, so that packing does not change the rounding.
            square = 2 * facts.rows_per_agent >= columns
            stacks = self._stacked(columns + 1 if square else 1)
            rows = stacks[:, :, 1:] - stacks[:, :, :1] * facts.mean
            rows *= facts.weights / np.sqrt(facts.rows_per_agent)
            self._covariances = (
                Matrices(rows.transpose(0, 2, 1) @ rows) if square else Factors(rows)
            )
        return self._covariances

    def total(self, agents: Ints) -> Covariances:
        if self._total is None or not np.array_equal(self._total[0], agents):
            self._total = agents, self.covariances().total(agents)
        return self._total[1]

    def _stacked(self, least_depth: int = 1) -> Floats:
        depth = max(least_depth, *map(len, self._triangles))
        stacks = np.zeros((len(self._triangles), depth, self._triangles[0].shape[1]))
        for stack, triangle in zip(stacks, self._triangles, strict=True):
            stack[: len(triangle)] = triangle
        return stacks


class StoredRows(HeldRows):
    """Tables that are read once. With `batch`, each slot draws that many of an agent's rows."""

    def __init__(
        self, settings: PcaSettings, run: Run, span: range, own_data: str | None, draws: Draws
    ) -> None:
        super().__init__()
        self._settings, self._run, self._span, self._own_data = settings, run, span, own_data
        self._batches = Batches(settings.batch, span, draws) if settings.batch else None
        self._load(settings)

    def _load(self, settings: PcaSettings) -> None:
        run = self._run
        local = load_rows(settings, run.folder, run.seed, run.names, self._span, self._own_data)
        self.local, self._fingerprints = local, local.fingerprints()
        self.clear(len(self._span), len(local.columns))
        for agent, rows in enumerate(local.rows):
            self.absorb(agent, rows)
        # The spare row is drawn, with weight zero, by agents that have none.
        spare = np.zeros((1, len(local.columns)))
        self._rows = np.concatenate([*local.rows, spare]) if self._batches else spare
        self._firsts = np.cumsum(self._counts) - self._counts

    def prepare(self, facts: PcaFacts) -> None:
        if not hasattr(self, "_facts") and self.local.columns != facts.columns:
            # The file of a node that joins late may have other columns by now.
            self._load(structs.replace(self._settings, columns=facts.columns))
        super().prepare(facts)

    def save(self) -> Record:
        return {"fingerprints": self._fingerprints}

    def restore(self, saved: Record) -> None:
        refuse_changed(saved, self._fingerprints, self._run.names, self._span)

    def to_compare(self) -> tuple[dict[int, Floats], bool]:
        return dict(zip(self._span, self.local.rows, strict=True)), self.local.own_file

    def times(self, vectors: Floats, slot: int) -> Floats:
        if self._batches is None:
            return self.covariances().times(vectors)
        return self._batches.times(vectors, slot, self._draw)

    def _draw(self, rng: RowGenerator, agents: slice, shape: tuple[int, int]) -> Floats:
        assert self._batches is not None
        facts, counts = self._facts, self._counts[agents]
        picks = (rng.random(shape) * counts[:, None]).astype(np.int64)
        rows = self._rows[self._firsts[agents, None] + picks] - facts.mean
        shares = np.sqrt(counts / (facts.rows_per_agent * self._batches.size))
        weighted: Floats = rows * facts.weights * shares[:, None, None]
        return weighted
