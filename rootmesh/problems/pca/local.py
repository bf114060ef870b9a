"""The agents' half of `pca`."""

from collections.abc import Sequence

import numpy as np

from rootmesh.agents.orders import Record
from rootmesh.arrays import Floats
from rootmesh.data.tables.sources import is_followed
from rootmesh.problems.base import LocalProblem
from rootmesh.problems.pca.live import FollowedRows
from rootmesh.problems.pca.rows import GaussianStream, HeldRows, Rows, StoredRows
from rootmesh.schema.scenario import PcaSettings, Scenario

_MOST_PER_EIGENVALUE = 10
"""Without sampling, only the greatest eigenvalue limits the step. The total variance is a safe
stand-in for it, but with many columns a far too cautious one."""


class LocalPca(LocalProblem):
    def __init__(
        self, scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
    ) -> None:
        super().__init__(scenario, names, span, own_data)
        assert isinstance(scenario.problem, PcaSettings)
        self._components = scenario.problem.components
        self._sampled = scenario.problem.covariance is not None or bool(scenario.problem.batch)
        self._rows: Rows
        if scenario.problem.covariance is not None:
            self._rows = GaussianStream(scenario.problem, span, self.draws)
        elif is_followed(scenario):
            self._rows = FollowedRows(scenario, names, span, own_data)
        else:
            self._rows = StoredRows(scenario, names, span, own_data, self.draws)

    def prepare(self, facts: Record) -> None:
        super().prepare(facts)
        self._rows.prepare(facts)

    def save(self) -> Record:
        return self._rows.save()

    def restore(self, saved: Record) -> None:
        self._rows.restore(saved)

    def observe(self, x: Floats, slot: int, perturbation: float) -> Floats:
        """O = Ax − (xᵀAx)x with A = UᵀU. Each later component sees U less the earlier ones."""
        components = x.reshape(len(x), self._components, -1)
        earlier = range(self._components - 1)
        # Component j sees U P₁ … Pⱼ₋₁, where Pᵢ = I − xᵢxᵢᵀ. Applying the P to vectors spares U.
        vectors = components.copy() if earlier else components
        for index in reversed(earlier):
            _take_out(components[:, index], vectors[:, index + 1 :])
        images = self._rows.times(vectors, slot)
        variances = np.einsum("akc,akc->ak", images, vectors)
        for index in earlier:
            _take_out(components[:, index], images[:, index + 1 :])
        images -= variances[:, :, None] * components
        return images.reshape(x.shape)

    def answer(self, topic: str, arguments: Record) -> Record:
        if topic == "products":
            return {"products": self._rows.total(self.present).times(arguments["vectors"][None])[0]}
        if topic == "remaining":
            return self._remaining(arguments["vectors"])
        assert isinstance(self._rows, HeldRows)
        if topic == "moments":
            return {name: part[self.present] for name, part in self._rows.moments().items()}
        return self._rows.answer(topic, self.present)

    def _remaining(self, vectors: Floats) -> Record:
        """The variance that is left before each of these orthonormal vectors is taken out.

        `sizes` and `largest` are for choosing a step, and are capped.
        """
        covariances, earlier = self._rows.covariances(), vectors[None, :-1]
        taken = (covariances.times(earlier) * earlier).sum(axis=2).cumsum(axis=1)
        left = (covariances.traces()[:, None] - np.insert(taken, 0, 0, axis=1)).clip(0)
        left = np.broadcast_to(left, (len(self.span), len(vectors)))[self.present]
        sizes = left
        if not self._sampled and vectors.shape[1] > _MOST_PER_EIGENVALUE:
            most = _MOST_PER_EIGENVALUE * covariances.greatest_eigenvalues[self.present]
            sizes = np.minimum(left, most[:, None])
        return {
            "variance": left[:, 0].sum(),
            "sizes": sizes.sum(axis=0),
            "largest": sizes.max(axis=0, initial=0),
        }


def _take_out(direction: Floats, vectors: Floats) -> None:
    """v ← v − (v · d) d, for each agent's direction and each of its vectors."""
    vectors -= np.einsum("akc,ac->ak", vectors, direction)[:, :, None] * direction[:, None]
