"""The agents' half of `regression`: their rows, and the sums of them that may leave a node."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from rootmesh.agents.orders import Record
from rootmesh.arrays import Floats
from rootmesh.data.duplicates import row_sums
from rootmesh.data.local_rows import load_rows, refuse_changed
from rootmesh.data.statistics import summarise
from rootmesh.problems.base import LocalProblem
from rootmesh.problems.regression.check import row_check
from rootmesh.problems.regression.features.basis import Basis
from rootmesh.problems.regression.features.ranges import rows_below
from rootmesh.problems.regression.features.selection import leave_one_out
from rootmesh.problems.regression.features.terms import pair_sums
from rootmesh.problems.regression.fit import fit_sums
from rootmesh.problems.regression.keys import settings_of, targets_of
from rootmesh.problems.regression.sums import Sums, block_total, sums_of, thinned
from rootmesh.schema.scenario import DataSettings, Scenario

_HOLDING_OUT = 0x686F6C64  # Keeps the choice apart from other uses of the seed.


class LocalRegression(LocalProblem):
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
        self, scenario: Scenario, names: Sequence[str], span: range, own_data: str | None
    ) -> None:
        super().__init__(scenario, names, span, own_data)
        self._targets, self._own_data = targets_of(scenario), own_data
        self._load(settings_of(scenario))

    def _load(self, settings: DataSettings) -> None:
        folder, seed = self.scenario.folder, self.scenario.seed
        local = load_rows(
            settings, folder, seed, self.names, self.span, self._own_data, self._targets
        )
        self._fingerprints = local.fingerprints()
        parts = [self._split(*pair) for pair in zip(self.span, local.rows, strict=True)]
        self._training = structs.replace(local, rows=[training for training, _ in parts])
        self._held_out = [held_out for _, held_out in parts]

    def _split(self, agent: int, rows: Floats) -> tuple[Floats, Floats]:
        share = settings_of(self.scenario).holdout
        if not share:
            return rows, rows[:0]
        rng = np.random.default_rng([self.scenario.seed, _HOLDING_OUT, agent])
        # Rounding at random keeps the overall share right when agents have a row or two each.
        count = int(share * len(rows) + rng.random())
        out = rng.permutation(len(rows)) < count
        return rows[~out], rows[out]

    def save(self) -> Record:
        return {"fingerprints": self._fingerprints}

    def restore(self, saved: Record) -> None:
        refuse_changed(saved, self._fingerprints, self.names, self.span)

    def prepare(self, facts: Record) -> None:
        if self.facts:
            return  # The facts never change, and the sums take long.
        if self._training.columns[: -len(self._targets)] != facts["inputs"]:
            self._load(structs.replace(settings_of(self.scenario), columns=facts["inputs"]))
        super().prepare(facts)
        self._basis = Basis.from_record(facts["basis"])
        agents, size = len(self.span), self._basis.size
        self.gram = np.empty((agents, size, size))
        self.cross = np.empty((agents, facts["dimension"]))
        self._squares = np.empty((agents, len(self._targets)))
        for agent, rows in enumerate(self._training.rows):
            self.gram[agent], cross, self._squares[agent] = sums_of(self._basis, rows)
            self.cross[agent] = cross.T.ravel()
        self.ridge_share = facts["ridge"] / len(self.names)

    def observe(self, x: Floats, slot: int, perturbation: float) -> Floats:
        """Minus the gradient of each agent's cost: b_i − A_i W_i."""
        return self.cross - times(self.gram, x) - self.ridge_share * x

    def answer(self, topic: str, arguments: Record) -> Record:
        training = self._training.rows
        match topic:
            case "census":
                held_out = sum(map(len, self._held_out))
                return summarise(self._training) | {
                    "held_out": held_out,
                }
            case "row sums":
                parts = zip(training, self._held_out, strict=True)
                return row_sums(
                    [np.concatenate(part) for part in parts], self.span, self._training.own_file
                )
            case "account":
                return summarise(self._training, self.present)
            case "below":
                return {"counts": rows_below(self._rows_of(training), arguments["edges"])}
            case "size of sums":
                diagonals = np.hstack([self.gram.diagonal(axis1=1, axis2=2), self._squares])
                sizes = np.ceil(diagonals[self.present].max(axis=1))
                return {"size": int(sizes.sum()), "present": self.present}
            case "totals":
                return block_total(map(self._own_sums, self.present), arguments["size"])
            case "row check":
                return row_check(self._basis, arguments, self._rows_of(training))
            case "fit":
                return {
                    label: fit_sums(self._basis, arguments, self._rows_of(rows))
                    for label, rows in (("training", training), ("holdout", self._held_out))
                }
            case _:
                return self._try_basis(topic, Basis.from_record(arguments["basis"]), arguments)

    def _try_basis(self, topic: str, basis: Basis, arguments: Record) -> Record:
        """The survey's questions about features that are not settled yet."""
        thinning = arguments["thinning"]
        match topic:
            case "sums":
                return block_total(self._each_agent(basis, thinning), arguments["rows"])
            case "eigenvalues":
                grams = (sums.gram for sums in self._each_agent(basis, thinning))
                return {"ends": np.array([np.linalg.eigvalsh(gram)[[0, -1]] for gram in grams])}
        sample = thinned(self._rows_of(self._training.rows), thinning)
        match topic:
            case "pairs":
                return pair_sums(basis, arguments["weights"], sample)
            case "leave one out":
                return {"errors": leave_one_out(basis, arguments, sample)}
        raise ValueError(f"regression has no answer to {topic!r}")

    def _each_agent(self, basis: Basis, thinning: int) -> Iterator[Sums]:
        return (sums_of(basis, thinned(rows, thinning)) for rows in self._training.rows)

    def _own_sums(self, agent: int) -> Sums:
        cross = self.cross[agent].reshape(len(self._targets), -1).T
        return Sums(self.gram[agent], cross, self._squares[agent])

    def _rows_of(self, by_agent: list[Floats]) -> Floats:
        """The present agents' rows, in one table."""
        # A block of empty files does not know how many columns the others have.
        tables = [by_agent[agent] for agent in self.present if len(by_agent[agent])]
        return np.concatenate(tables) if tables else np.empty((0, 0))


def times(matrices: Floats, x: Floats) -> Floats:
    """Each agent's symmetric matrix times the weights of each target in its row of `x`."""
    return (x.reshape(len(x), -1, matrices.shape[1]) @ matrices).reshape(x.shape)
