"""The agents' half of `regression`: their rows, and the sums of them that may leave a node."""

import numpy as np
from msgspec import structs

from rootmesh.arrays import Floats, Record
from rootmesh.data.local_rows import load_rows, refuse_changed
from rootmesh.problems.base import LocalProblem, Run
from rootmesh.problems.regression.settings import RegressionFacts, RegressionSettings
from rootmesh.schema.scenario import DataSettings

_HOLDING_OUT = 0x686F6C64  # Keeps the choice apart from other uses of the seed.


class LocalRegression(LocalProblem[RegressionSettings, RegressionFacts]):
    """Agent i's cost is ½‖Y_i − H_i W‖² + ½ σ ‖W‖², with σ = ridge / N.

    An estimate holds the weights of the first target, then those of the second, and so on.
    """

    gram: Floats
    """H_iᵀH_i for each agent."""
    cross: Floats
    """b_i = H_iᵀY_i for each agent, laid out as an estimate is."""
    ridge_share: float
    """σ."""

    def __init__(
        self, settings: RegressionSettings, run: Run, span: range, own_data: str | None
    ) -> None:
        super().__init__(settings, run, span, own_data)
        self._load(settings)

    def _load(self, settings: DataSettings) -> None:
        run, targets = self.run, self.settings.targets
        local = load_rows(
            settings, run.folder, run.seed, run.names, self.span, self.own_data, targets
        )
        self._fingerprints = local.fingerprints()
        parts = [self._split(*pair) for pair in zip(self.span, local.rows, strict=True)]
        self.rows = structs.replace(local, rows=[training for training, _ in parts])
        self.held_out = [held_out for _, held_out in parts]

    def _split(self, agent: int, rows: Floats) -> tuple[Floats, Floats]:
        share = self.settings.holdout
        if not share:
            return rows, rows[:0]
        rng = np.random.default_rng([self.run.seed, _HOLDING_OUT, agent])
        # Rounding at random keeps the overall share right when agents have a row or two each.
        count = int(share * len(rows) + rng.random())
        out = rng.permutation(len(rows)) < count
        return rows[~out], rows[out]

    def save(self) -> Record:
        return {"fingerprints": self._fingerprints}

    def restore(self, saved: Record) -> None:
        refuse_changed(saved, self._fingerprints, self.run.names, self.span)

    def prepare(self, facts: RegressionFacts) -> None:
        if hasattr(self, "facts"):
            self.facts = facts  # The features never change, and the sums take long.
            return
        if self.rows.columns[: -len(self.settings.targets)] != facts.inputs:
            self._load(structs.replace(self.settings, columns=facts.inputs))
        super().prepare(facts)
        self.basis = facts.basis
        agents, size = len(self.span), self.basis.size
        self.gram = np.empty((agents, size, size))
        self.cross = np.empty((agents, facts.dimension))
        self.squares = np.empty((agents, len(self.settings.targets)))
        for agent, rows in enumerate(self.rows.rows):
            self.gram[agent], cross, self.squares[agent] = self.basis.sums(rows)
            self.cross[agent] = cross.T.ravel()
        self.ridge_share = facts.ridge / len(self.run.names)

    def observe(self, x: Floats, slot: int, perturbation: float) -> Floats:
        """Minus the gradient of each agent's cost: b_i − A_i W_i."""
        return self.cross - times(self.gram, x) - self.ridge_share * x

    def rows_to_compare(self) -> tuple[dict[int, Floats], bool]:
        parts = zip(self.span, self.rows.rows, self.held_out, strict=True)
        return {agent: np.concatenate(part) for agent, *part in parts}, self.rows.own_file

    def pooled_rows(self, held_out: bool = False) -> Floats:
        """The present agents' rows, in one table."""
        by_agent = self.held_out if held_out else self.rows.rows
        # A block of empty files does not know how many columns the others have.
        tables = [by_agent[agent] for agent in self.present if len(by_agent[agent])]
        return np.concatenate(tables) if tables else np.empty((0, 0))


def times(matrices: Floats, x: Floats) -> Floats:
    """The weights of each target in an agent's row of `x`, times that agent's matrix."""
    return (x.reshape(len(x), -1, matrices.shape[1]) @ matrices).reshape(x.shape)
