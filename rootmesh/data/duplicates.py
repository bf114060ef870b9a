"""Finding a node whose own file gives it the rows that another node has. No row is sent."""

import math
from collections.abc import Sequence

import numpy as np

from rootmesh.agents.orders import Ask, Inquiry, Record
from rootmesh.arrays import Floats
from rootmesh.errors import InputError


def row_sums(agents: Sequence[Floats], span: range, own_file: bool) -> Record:
    """A block's answer: sums over all its rows and, unless they are one file, over each agent's."""
    held = [(agent, rows) for agent, rows in zip(span, agents, strict=True) if len(rows)]
    if len(held) > 1:
        together = held[0][0], np.concatenate([rows for _, rows in held])
        held = [together] if own_file else [*held, together]
    return {"agents": [agent for agent, _ in held], "sums": [_sums(rows) for _, rows in held]}


def _sums(rows: Floats) -> Floats:
    """Count, sums, squares and products of neighbouring columns: exact, so in any row order."""
    sums = [float(len(rows))]
    for place, column in enumerate(rows.T):
        sums += map(math.fsum, (column, column * column, column * rows[:, place - 1]))
    return np.array(sums)


def refuse_duplicates(summaries: list[Record], names: Sequence[str]) -> Inquiry[None]:
    """A summary has `own_file` set if its node's agents take all rows of its `--data`."""
    own = [summary["own_file"] for summary in summaries]
    if len(own) == 1 or not any(own):
        return
    first: dict[bytes, tuple[int, int]] = {}
    answers = yield Ask("row sums")
    for block in sorted(range(len(own)), key=lambda block: not own[block]):
        for agent, sums in zip(answers[block]["agents"], answers[block]["sums"], strict=True):
            other_block, other = first.setdefault(sums.tobytes(), (block, agent))
            if other_block != block and own[other_block]:
                raise InputError(
                    f"--data gives the node of agent {names[other]} the very rows that agent "
                    f"{names[agent]} has, so they would count twice. Give each node its own file, "
                    "or share one through `agent_column`, or through `data` and `split`."
                )
