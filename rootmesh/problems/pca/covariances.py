"""A covariance matrix for each agent, in whichever of two forms is quicker to multiply by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rootmesh.arrays import Floats, Ints


@dataclass(frozen=True)
class Matrices:
    """The matrices themselves, with shape (agents, columns, columns)."""

    matrices: Floats

    def times(self, vectors: Floats) -> Floats:
        """Each agent's matrix times its vectors, which have shape (agents, vectors, columns)."""
        return vectors @ self.matrices

    def traces(self) -> Floats:
        return np.asarray(np.trace(self.matrices, axis1=1, axis2=2))

    @cached_property
    def greatest_eigenvalues(self) -> Floats:
        return np.asarray(np.linalg.eigvalsh(self.matrices)[:, -1], float)

    def total(self, agents: Ints) -> "Matrices":
        """The sum over these agents, as the matrix of one."""
        return Matrices(self.matrices[agents].sum(axis=0, keepdims=True))


@dataclass(frozen=True)
class Factors:
    """Each matrix as UᵀU, for agents with few rows. The shape is (agents, rows, columns)."""

    rows: Floats

    def times(self, vectors: Floats) -> Floats:
        if self.rows.shape[1] > 2 * self.rows.shape[2]:  # Only a batch is this deep.
            return vectors @ self.rows.transpose(0, 2, 1) @ self.rows
        # Unlike BLAS, einsum rounds alike however many rows of zeros pad an agent's own.
        scores = np.einsum("abc,akc->akb", self.rows, vectors)
        return np.asarray(np.einsum("abc,akb->akc", self.rows, scores))

    def traces(self) -> Floats:
        return np.asarray(np.einsum("abc,abc->a", self.rows, self.rows))

    @cached_property
    def greatest_eigenvalues(self) -> Floats:
        return Matrices(self.rows @ self.rows.transpose(0, 2, 1)).greatest_eigenvalues

    def total(self, agents: Ints) -> "Factors | Matrices":
        rows = self.rows[agents].reshape(-1, self.rows.shape[2])
        return Matrices((rows.T @ rows)[None]) if len(rows) > rows.shape[1] else Factors(rows[None])


Covariances = Matrices | Factors
