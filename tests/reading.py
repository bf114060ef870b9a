"""A table's numbers as a run would take them, with NaN for gaps."""

from rootmesh.core.data.agent_names import find_agents
from rootmesh.core.data.choice import used_columns
from rootmesh.core.data.local_rows import load_rows
from rootmesh.core.data.tables import read_table
from rootmesh.core.data.totals import refuse_sums
from rootmesh.core.scenario import DataSettings


def read_columns(source, columns, settings=None):
    settings = settings or DataSettings()
    table = read_table(source, settings, columns or ())
    names = columns or used_columns(table, settings)
    numbers = table.numbers(names)
    if table.unit == "line":
        refuse_sums(numbers, table)
    return names, numbers


def agent_names(scenario):
    return find_agents(scenario)[0]


def rows_for(scenario, *block):
    return load_rows(scenario.problem, scenario.folder, scenario.seed, *block)
