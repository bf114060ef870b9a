"""A table's numbers as a run would take them, with NaN for gaps."""

from rootmesh.data.local_rows import find_agents, load_rows
from rootmesh.data.tables.choice import used_columns
from rootmesh.data.tables.stacking import refuse_sums
from rootmesh.data.tables.tables import read_table
from rootmesh.schema.scenario import DataSettings


def read_columns(source, columns, settings=None):
    settings = settings or DataSettings()
    table = read_table(source, settings, columns or ())
    names = columns or used_columns(table, settings)
    numbers = table.numbers(names)
    if table.unit == "line" and len(table):
        refuse_sums(numbers, table)
    return names, numbers


def agent_names(scenario):
    return find_agents(scenario.problem, scenario.network, scenario.folder, numbers=False)[0]


def rows_for(scenario, *block):
    return load_rows(scenario.problem, scenario.folder, scenario.seed, *block)
