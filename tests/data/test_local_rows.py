import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from reading import agent_names, rows_for

from rootmesh.errors import InputError
from rootmesh.problems.pca.settings import PcaSettings
from rootmesh.schema.scenario import NetworkSettings, Scenario


def scenario(folder=".", agents=None, seed=0, **keys):
    network = NetworkSettings(kind="ring", agents=agents)
    return Scenario(problem=PcaSettings(**keys), network=network, folder=str(folder), seed=seed)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def rows_of(local):
    return [rows.tolist() for rows in local.rows]


@pytest.mark.parametrize(
    ("pattern", "files", "names"),
    [
        ("*.csv*", ["10.csv", "9.csv.gz", "~$9.csv"], ["9", "10"]),
        ("*/readings.csv", ["b/readings.csv", "a/readings.csv"], ["a", "b"]),
        ("logs", ["logs/n.1.csv", "logs/n.2.csv", "logs/README.md"], ["n.1", "n.2"]),
        ("one[1].csv", ["one[1].csv"], None),
    ],
)
def test_files_name_agents(tmp_path, pattern, files, names):
    write(folder := tmp_path / "run [2]", dict.fromkeys(files, "\0 unreadable"))
    assert agent_names(scenario(folder, data=pattern)) == names


def test_unseen_files_need_the_agents_listed(tmp_path):
    assert agent_names(scenario(tmp_path, agents=3, data="*.csv")) is None
    with pytest.raises(InputError, match="No file matches"):
        agent_names(scenario(tmp_path, data="*.csv"))


def test_a_block_opens_only_its_files_and_lines_up_their_columns(tmp_path):
    files = {"a.csv": "x,y\n1,2\n3,\n4,inf\n", "b.csv": "Y,X\n6,5\n", "c.csv": "", "d.csv": "\0"}
    write(tmp_path, files)
    for names in ("abcd", "0123"):
        held = rows_for(scenario(tmp_path, data="*.csv"), names, range(3), None)
        assert held.columns == ["x", "y"]
        assert rows_of(held) == [[[1, 2]], [[5, 6]], []]
        assert held.left_out.tolist() == [2, 0, 0]
        assert all(rows.flags.c_contiguous and rows.shape[1] == 2 for rows in held.rows)
    with pytest.raises(InputError, match="no table for agent 'e'"):
        rows_for(scenario(tmp_path, data="*.csv"), "ae", range(1, 2), None)


def test_files_with_other_columns_are_refused(tmp_path):
    write(tmp_path, {"a.csv": "x,y\n1,2\n", "b.csv": "x,z\n1,2\n"})
    with pytest.raises(InputError, match="only one has y, z"):
        rows_for(scenario(tmp_path, data="*.csv"), "ab", range(2), None)


def test_a_column_names_agents(tmp_path):
    write(tmp_path, {"all.csv": "y,id,x,tag\n1,10,2,u\n3,7.0,4,v\n5,7,6,u\n7,,8,v\n"})
    shared = scenario(tmp_path, data="all.csv", agent_column="ID")
    assert agent_names(shared) == ["7", "10"]
    held = rows_for(shared, ["7", "10"], range(2), None, ["y"])
    assert held.columns == ["x", "y"]
    assert rows_of(held) == [[[4, 3], [6, 5]], [[2, 1]]]
    assert held.unused == {"tag": "hold no readings"}
    assert held.skipped == {"": {"header": 1, "no agent": 1}}
    own = str(tmp_path / "all.csv")
    assert rows_of(rows_for(shared, ["7", "10"], range(1, 2), own)) == [[[1, 2]]]
    with pytest.raises(InputError, match="no row for agent '8'"):
        rows_for(shared, ["7", "8"], range(1, 2), own)


def test_a_node_takes_all_of_its_own_file(tmp_path):
    write(tmp_path, {"mine.csv": "x\n1\n2\n"})
    unseen = scenario(tmp_path, data="elsewhere/*.csv", agent_column="id")
    held = rows_for(unseen, "abc", range(1, 2), str(tmp_path / "mine.csv"))
    assert sorted(held.rows[0][:, 0]) == [1, 2]


def test_objects_name_agents():
    by_name = scenario(data={"b": pd.DataFrame({"x": [1]}), "a": pd.DataFrame({"x": [2, None]})})
    assert agent_names(by_name) == ["a", "b"]
    assert rows_of(rows_for(by_name, "ab", range(2), None)) == [[[2]], [[1]]]
    assert agent_names(scenario(data=[np.eye(2)] * 3)) == ["0", "1", "2"]
    assert agent_names(scenario(data=[[1, 2], [3, 4]])) is None


@pytest.mark.parametrize("split", ["random", "sorted"])
def test_dealing_is_even_however_agents_are_packed(split):
    table = np.random.default_rng(0).permutation(103).astype(float)[:, None]
    table[table > 92] = np.nan
    dealt, names = scenario(data=table, split=split), list("01234")
    whole = rows_of(rows_for(dealt, names, range(5), None))
    parts = [rows_for(dealt, names, span, None) for span in (range(2), range(2, 5))]
    assert rows_of(parts[0]) + rows_of(parts[1]) == whole
    assert [len(rows) for rows in whole] == [19, 19, 19, 18, 18]
    assert sum(part.left_out.sum() for part in parts) == 10
    values = [row[0] for rows in whole for row in sorted(rows)]
    assert sorted(values) == list(range(93))
    assert (values == sorted(values)) == (split == "sorted")
    reseeded = rows_for(scenario(data=table, split=split, seed=1), names, range(5), None)
    assert (rows_of(reseeded) == whole) == (split == "sorted")


def test_the_table_libraries_load_only_when_a_table_is_read():
    code = "import sys, rootmesh.data.statistics; print({'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
