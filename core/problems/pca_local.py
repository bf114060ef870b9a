"""The agents' half of `pca`."""

from collections.abc import Sequence

import numpy as np

from rootmesh.core.data.sources import is_followed
from rootmesh.core.orders import Record
from rootmesh.core.problems.base import LocalProblem
from rootmesh.core.problems.pca_rows import FollowedRows, GaussianStream, HeldRows, Rows, StoredRows
from rootmesh.core.scenario import PcaSettings, Scenario
from rootmesh.topologies.arrays import Floats


class LocalPca(LocalProblem):
    def __init__(
        self, scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
    ) -> None:
        super().__init__(scenario, names, span, own_data)
        assert isinstance(scenario.problem, PcaSettings)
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

    def observe(self, x: Floats, slot: int, perturbation: float) -> Floats:
        """O = Ax − (xᵀAx)x with A = UᵀU. Each later component sees U less the earlier ones."""
        rows = self._rows.in_slot(slot)
        components = x.reshape(len(x), -1, rows.shape[2])
        observed = np.empty_like(components)
        for index in range(components.shape[1]):
            vector, pull = components[:, index], observed[:, index]
            scores = np.einsum("abc,ac->ab", rows, vector)
            np.einsum("abc,ab->ac", rows, scores, out=pull)
            pull -= np.einsum("ab,ab->a", scores, scores)[:, None] * vector
            if index + 1 < components.shape[1]:
                rows = rows - scores[:, :, None] * vector[:, None, :]
        return observed.reshape(x.shape)

    def answer(self, topic: str, arguments: Record) -> Record:
        if topic == "products":
            return self._products(arguments["vectors"])
        if topic == "remaining":
            return self._remaining(arguments["vectors"])
        assert isinstance(self._rows, HeldRows)
        if topic == "census":
            return self._rows.census()
        return {name: part[self.present] for name, part in self._rows.moments().items()}

    def _present_factors(self) -> tuple[Floats, int]:
        """The present agents' factors, and how many agents each stands for."""
        factors = self._rows.factors()
        if isinstance(self._rows, GaussianStream):
            return factors, len(self.present)
        return factors[self.present], 1

    def _products(self, vectors: Floats) -> Record:
        factors, agents = self._present_factors()
        rows = factors.reshape(-1, factors.shape[2])
        return {"products": agents * (vectors @ rows.T) @ rows}

    def _remaining(self, vectors: Floats) -> Record:
        """The variance that is left before each of these orthonormal vectors is taken out."""
        factors, agents = self._present_factors()
        left = np.empty((len(factors), len(vectors)))
        for index, vector in enumerate(vectors):
            left[:, index] = np.einsum("abc,abc->a", factors, factors)
            factors = factors - (factors @ vector)[:, :, None] * vector
        return {"total": agents * left.sum(axis=0), "largest": left.max(axis=0, initial=0)}
