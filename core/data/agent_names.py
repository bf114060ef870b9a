"""Which agents the data names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rootmesh.core.data.local_rows import already_read
from rootmesh.core.data.sources import NotVisibleError, find_sources, is_followed, is_piped
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import DataSettings, Scenario
from rootmesh.topologies.names import ordered


def find_agents(
    scenario: Scenario, targets: Sequence[str] | None = None, keep: bool = False
) -> tuple[list[str] | None, set[str]]:
    """The agents that the data names, if it does, and those of them whose every row has a gap.

    The numbers are read only if `targets` is given. With `keep`, the next `load_rows` uses them.
    """
    already_read.clear()
    settings, empty = scenario.problem, set[str]()
    if not isinstance(settings, DataSettings) or settings.data is None or is_piped(settings):
        return None, empty
    try:
        sources = find_sources(settings, scenario.folder)
    except NotVisibleError:
        if scenario.network.agents is None and scenario.network.file is None:
            raise
        return None, empty
    if (column := settings.agent_column) is None:
        return list(sources) if isinstance(sources, dict) else None, empty
    from rootmesh.core.data.live_table import LiveTable  # Nodes without data never pay for Arrow.
    from rootmesh.core.data.stacking import Stack

    if not is_followed(scenario):
        stack = Stack(sources, settings, targets)
        names = stack.labels
        if having := set(np.unique(stack.codes[np.isfinite(stack.rows).all(axis=1)]).tolist()):
            empty = {name for code, name in enumerate(names) if code not in having}
        if keep:
            already_read.append((settings, stack))
    elif scenario.network.agents is None and isinstance(sources, Path) and sources.is_file():
        tables = LiveTable(sources, settings).read()
        names = [name for table in tables for name in table.labels(column)[0]]
    else:
        return None, empty  # Some agents may not have written a row yet.
    if not names:
        raise InputError(
            f"The data has no row that names an agent in its column {column!r}. "
            "Check `data` and `agent_column`."
        )
    return ordered(names), empty
