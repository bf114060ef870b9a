"""What the conductor asks the blocks of a `pca` problem."""

from typing import NamedTuple

import numpy as np

from rootmesh.arrays import Floats, Ints, Record
from rootmesh.data.statistics import pool_accounts
from rootmesh.problems.pca.live import LiveAccount
from rootmesh.problems.pca.local import LocalPca
from rootmesh.queries.base import Greatest, Inquiry, Listed, Sum, ask
from rootmesh.topologies.names import a_few

_MOST_PER_EIGENVALUE = 10
"""Without sampling, only the greatest eigenvalue limits the step. The total variance is a safe
stand-in for it, but with many columns a far too cautious one."""


class Products(Sum[LocalPca, Floats], frozen=True):
    """The agents' covariances times some vectors."""

    vectors: Floats

    def terms(self, local: LocalPca) -> Floats:
        return local.source.total(local.present).times(self.vectors[None])


class Variances(NamedTuple):
    whole: Floats
    left: Floats
    """Before each component is taken out. It is for choosing a step, and is capped."""


class Remaining(Sum[LocalPca, Variances], frozen=True):
    vectors: Floats

    def terms(self, local: LocalPca) -> Variances:
        return _variances(local, self.vectors)


class MostRemaining(Greatest[LocalPca, Floats], frozen=True):
    vectors: Floats

    def terms(self, local: LocalPca) -> Floats:
        return _variances(local, self.vectors).left


def _variances(local: LocalPca, vectors: Floats) -> Variances:
    """Those of each present agent, for orthonormal vectors."""
    covariances, earlier = local.source.covariances(), vectors[None, :-1]
    taken = (covariances.times(earlier) * earlier).sum(axis=2).cumsum(axis=1)
    left = (covariances.traces()[:, None] - np.insert(taken, 0, 0, axis=1)).clip(0)
    left = np.broadcast_to(left, (len(local.span), len(vectors)))[local.present]
    sampled = local.settings.covariance is not None or local.settings.batch
    if sampled or vectors.shape[1] <= _MOST_PER_EIGENVALUE:
        return Variances(left[:, 0], left)
    most = _MOST_PER_EIGENVALUE * covariances.greatest_eigenvalues[local.present]
    return Variances(left[:, 0], np.minimum(left, most[:, None]))


class Moments(Listed[LocalPca, tuple[Ints, Floats, Floats]], frozen=True):
    def answer(self, local: LocalPca) -> tuple[Ints, Floats, Floats]:
        counts, means, squares = local.held.moments()
        return counts[local.present], means[local.present], squares[local.present]


class Header(Listed[LocalPca, tuple[list[str], bool]], frozen=True):
    lists_agents = False

    def answer(self, local: LocalPca) -> tuple[list[str], bool]:
        return local.followed.header()


class Ended(Listed[LocalPca, bool], frozen=True):
    lists_agents = False

    def answer(self, local: LocalPca) -> bool:
        return local.followed.ended()


class AccountForLines(Listed[LocalPca, LiveAccount], frozen=True):
    def answer(self, local: LocalPca) -> LiveAccount:
        return local.followed.account(local.present)


def live_account() -> Inquiry[tuple[Record, list[str]]]:
    """What became of the lines and columns of the present agents: as values, and in sentences."""
    answers = yield from ask(AccountForLines())
    accounting, notes = pool_accounts(answers, answers[0].columns)
    new_logs = {name: count for answer in answers for name, count in answer.new_logs.items()}
    accounting["new_logs"] = sum(new_logs.values())
    if restarts := accounting["new_logs"]:
        notes.append(f"New logs that replaced earlier ones, read from their top: {restarts:,}.")
    if short := list(dict.fromkeys(name for answer in answers for name in answer.short)):
        notes.append(f"Shorter than what was read of them, so not read on: {a_few(short)}.")
    return accounting, notes
