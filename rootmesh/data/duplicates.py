"""Finding a node whose own file gives it the rows that another node has. No row is sent."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from rootmesh.arrays import Floats
from rootmesh.errors import InputError
from rootmesh.queries.base import HasAgents, Inquiry, Listed, ask


class ShowsRows(HasAgents, Protocol):
    def rows_to_compare(self) -> tuple[dict[int, Floats], bool]:
        """Each agent's rows, and whether they are all one file."""


class RowSums(Listed[ShowsRows, list[tuple[int, Floats]]], frozen=True):
    """Sums over all of a block's rows and, unless they are one file, over each agent's."""

    def answer(self, local: ShowsRows) -> list[tuple[int, Floats]]:
        agents, one_file = local.rows_to_compare()
        held = [(agent, rows) for agent, rows in agents.items() if len(rows)]
        if len(held) > 1:
            together = held[0][0], np.concatenate([rows for _, rows in held])
            held = [together] if one_file else [*held, together]
        return [(agent, _sums(rows)) for agent, rows in held]


def _sums(rows: Floats) -> Floats:
    """Count, sums, squares and products of neighbouring columns: exact, so in any row order."""
    sums = [float(len(rows))]
    for place, column in enumerate(rows.T):
        sums += map(math.fsum, (column, column * column, column * rows[:, place - 1]))
    return np.array(sums)


def refuse_duplicates(own: list[bool], names: Sequence[str]) -> Inquiry[None]:
    """`own` says for each block whether its agents take all rows of its `--data`."""
    if len(own) == 1 or not any(own):
        return
    first: dict[bytes, tuple[int, int]] = {}
    answers = yield from ask(RowSums())
    for block in sorted(range(len(own)), key=lambda block: not own[block]):
        for agent, sums in answers[block]:
            other_block, other = first.setdefault(sums.tobytes(), (block, agent))
            if other_block != block and own[other_block]:
                raise InputError(
                    f"--data gives the node of agent {names[other]} the very rows that agent "
                    f"{names[agent]} has, so they would count twice. Give each node its own file, "
                    "or share one through `agent_column`, or through `data` and `split`."
                )
