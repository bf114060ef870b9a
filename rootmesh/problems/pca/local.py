"""The agents' half of `pca`."""

import numpy as np

from rootmesh.arrays import Floats, Record
from rootmesh.data.local_rows import LocalRows
from rootmesh.problems.base import LocalProblem, Run
from rootmesh.problems.pca.live import FollowedRows
from rootmesh.problems.pca.rows import GaussianStream, HeldRows, Rows, StoredRows
from rootmesh.problems.pca.settings import PcaFacts, PcaSettings


class LocalPca(LocalProblem[PcaSettings, PcaFacts]):
    def __init__(self, settings: PcaSettings, run: Run, span: range, own_data: str | None) -> None:
        super().__init__(settings, run, span, own_data)
        self.source: Rows
        if settings.covariance is not None:
            self.source = GaussianStream(settings, span, self.draws)
        elif settings.growing or settings.piped:
            self.source = FollowedRows(settings, run, span, own_data)
        else:
            self.source = StoredRows(settings, run, span, own_data, self.draws)

    @property
    def held(self) -> HeldRows:
        assert isinstance(self.source, HeldRows)
        return self.source

    @property
    def followed(self) -> FollowedRows:
        assert isinstance(self.source, FollowedRows)
        return self.source

    @property
    def rows(self) -> LocalRows:
        assert isinstance(self.source, StoredRows)
        return self.source.local

    def rows_to_compare(self) -> tuple[dict[int, Floats], bool]:
        return self.held.to_compare()

    def prepare(self, facts: PcaFacts) -> None:
        super().prepare(facts)
        self.source.prepare(facts)

    def save(self) -> Record:
        return self.source.save()

    def restore(self, saved: Record) -> None:
        self.source.restore(saved)

    def observe(self, x: Floats, slot: int, perturbation: float) -> Floats:
        """O = Ax − (xᵀAx)x with A = UᵀU. Each later component sees U less the earlier ones."""
        components = x.reshape(len(x), self.settings.components, -1)
        earlier = range(self.settings.components - 1)
        # Component j sees U P₁ … Pⱼ₋₁, where Pᵢ = I − xᵢxᵢᵀ. Applying the P to vectors spares U.
        vectors = components.copy() if earlier else components
        for index in reversed(earlier):
            _take_out(components[:, index], vectors[:, index + 1 :])
        images = self.source.times(vectors, slot)
        variances = np.einsum("akc,akc->ak", images, vectors)
        for index in earlier:
            _take_out(components[:, index], images[:, index + 1 :])
        images -= variances[:, :, None] * components
        return images.reshape(x.shape)


def _take_out(direction: Floats, vectors: Floats) -> None:
    """v ← v − (v · d) d, for each agent's direction and each of its vectors."""
    vectors -= np.einsum("akc,ac->ak", vectors, direction)[:, :, None] * direction[:, None]
