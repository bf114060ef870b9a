"""A node's masked answers to the coordinator's sums."""

from collections.abc import Iterator

import numpy as np

from rootmesh.agents.block import Block
from rootmesh.agents.orders import Reply
from rootmesh.errors import RunError
from rootmesh.problems.base import Counts
from rootmesh.queries.base import Greatest
from rootmesh.transport.masking import MaskedQuery, masked
from rootmesh.transport.secrets import Secrets


class Masker:
    def __init__(self, secrets: Secrets, rank: int) -> None:
        self._secrets, self._rank = secrets, rank
        self.partners: list[int] = []
        self._terms: tuple[list[np.ndarray], bool] | None = None
        self._last: tuple[str, Reply] | None = None

    def answer(self, block: Block, order: MaskedQuery, label: str) -> Reply:
        """`label` names the command. Given again, it gets the same answer: no mask serves twice."""
        if self._last is not None and self._last[0] == label:
            return self._last[1]
        counts = Counts()
        if order.query is not None:
            reply = block.obey(order.query)
            self._terms, counts = (reply.answer, isinstance(order.query, Greatest)), reply.counts
        if self._terms is None:
            raise RunError("The coordinator asked again about a query that never came.")

        def mask(size: int) -> Iterator[tuple[int, bytes]]:
            for other in self.partners:
                yield 1 if self._rank < other else -1, self._secrets.stream(other, label, size)

        terms, bounds = self._terms
        self._last = label, Reply(masked(terms, order, mask, bounds), counts)
        return self._last[1]
