"""The rows of a table while a run goes on: whose count at its end, and whether they changed."""

import hashlib
from collections.abc import Sequence

from msgspec import structs

from rootmesh.core.data.census import pool, summarise
from rootmesh.core.data.holdings import Holdings
from rootmesh.core.data.sources import data_settings
from rootmesh.core.errors import InputError
from rootmesh.core.orders import Ask, Inquiry, Record
from rootmesh.core.scenario import Scenario
from rootmesh.topologies.arrays import Ints
from rootmesh.topologies.names import a_few


def with_columns(scenario: Scenario, columns: list[str]) -> Scenario:
    """For a node that comes to a run under way, whose file may have other columns by now."""
    problem = structs.replace(data_settings(scenario), columns=columns)
    return structs.replace(scenario, problem=problem)


def fingerprints(holdings: Holdings) -> list[bytes]:
    """One for each agent. They are for the node's own checkpoint, and are never sent."""
    return [hashlib.sha256(rows.tobytes()).digest()[:16] for rows in holdings.rows]


def refuse_changed(saved: Record, now: list[bytes], names: Sequence[str], span: range) -> None:
    """Saved estimates and sums belong to the rows that they came from."""
    then = saved.get("fingerprints", now)  # Checkpoints of format 1 have none.
    if changed := [names[agent] for agent, a, b in zip(span, then, now, strict=True) if a != b]:
        raise InputError(
            f"The data of agent{'s' * (len(changed) > 1)} {a_few(changed)} has changed since the "
            "run was stopped. Put the earlier data back to resume, or begin a new run."
        )


def present_census(holdings: Holdings, span: range, present: Ints) -> Record:
    """A block's answer to `account`."""
    rows = [holdings.rows[agent] for agent in present]
    gaps = {agent: holdings.gaps[agent] for agent in holdings.gaps.keys() & present.tolist()}
    theirs = structs.replace(holdings, rows=rows, left_out=holdings.left_out[present], gaps=gaps)
    return summarise(theirs) | {"agents": span.start + present} if rows else {}


def account(names: Sequence[str]) -> Inquiry[tuple[Record, list[str]]]:
    """What became of the lines and columns of the present agents: as values, and in sentences."""
    answers = [answer for answer in (yield Ask("account")) if answer]
    if not any(answer["sizes"].any() for answer in answers):
        return {"rows_used": 0}, ["Rows used: 0."]
    census = pool(answers, [names[agent] for a in answers for agent in a["agents"].tolist()])
    return census.accounting, census.notes
