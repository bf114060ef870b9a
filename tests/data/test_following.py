import os

import pytest

from rootmesh.core.data.following import Follower, followers
from rootmesh.core.data.holdings import agent_names
from rootmesh.core.errors import InputError
from rootmesh.core.scenario import NetworkSettings, PcaSettings, Scenario


def append(path, text, encoding="utf-8"):
    with path.open("ab") as file:
        file.write(text.encode(encoding))


def scenario(folder, **keys):
    problem = PcaSettings(follow=True, **keys)
    return Scenario(problem=problem, network=NetworkSettings(kind="ring"), folder=str(folder))


@pytest.mark.parametrize("columns", [None, ["x", "y"]])
def test_a_file_written_a_character_at_a_time(tmp_path, columns):
    follower = Follower(path := tmp_path / "log.csv", PcaSettings(columns=columns))
    taken = follower.take().tolist()
    for character in "Run 5\r\n\r\nx;y\r\n1,5;22\r\n3;\r\n# pause\r\n1,250;4\r\n5;6":
        append(path, character)
        taken += follower.take().tolist()
    assert taken == [[1.5, 22], [1.25, 4]]
    assert (follower.columns, follower.left_out, follower.ended) == (["x", "y"], 1, False)


def test_no_value_slips_in_a_live_log(tmp_path):
    follower = Follower(path := tmp_path / "log", PcaSettings(names=list("abc"), columns=["c"]))
    for line, rows in (
        ("1 2 3\n", [[3]]),
        ("4  6\n", [[6]]),
        ("7 8 \n", []),
        ("1   2  9\n", [[9]]),
    ):
        append(path, line)
        assert follower.take().tolist() == rows


def test_a_rotated_log_is_followed_and_loses_no_waiting_row(tmp_path):
    append(path := tmp_path / "log.csv", "x,y\n1,2\n3,4\n5,6\n")
    follower = Follower(path, PcaSettings())
    follower.wait(3)
    path.write_text("y,x\n8,7\n")
    assert follower.take().tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]


def test_utf_16_needs_only_its_name(tmp_path):
    append(path := tmp_path / "log.csv", "x,y\n1,2\n3", "utf-16")
    assert Follower(path, PcaSettings(encoding="utf-16")).take().tolist() == [[1, 2]]


def test_trouble_is_reported_with_its_cause(tmp_path):
    append(path := tmp_path / "log.csv", "temp,y\n1,2\n")
    with pytest.raises(InputError, match="Did you mean 'temp'"):
        Follower(path, PcaSettings(columns=["tmp"])).wait(1, seconds=0.02)
    follower = Follower(path, PcaSettings())
    with pytest.raises(InputError, match="1 of the 2 complete rows"):
        follower.wait(2, seconds=0.02)
    append(path, "3,oops\n")
    with pytest.raises(InputError, match=r"line 3.*'oops'"):
        follower.take()


def test_standard_input_is_shared_until_it_ends(tmp_path, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        a, b = followers(scenario(tmp_path, data="-", agent_column="id"), "ab", range(2), None)
        assert not len(a.take())
        os.write(writing, b"id,x\nb,1\na,2\nc,3\n")
        a.wait(1)
        assert (a.take().tolist(), a.ended) == ([[2]], False)
        os.write(writing, b"b,4")
        os.close(writing)
        b.wait(10)
    assert (a.ended, b.ended) == (True, False)
    assert (b.take().tolist(), b.ended) == ([[1], [4]], True)


def test_one_file_is_dealt_in_turn_across_blocks(tmp_path):
    append(tmp_path / "log.csv", "x\n0\n1\nNA\n2\n3\n4\n")
    shared = scenario(tmp_path, data="log.csv")
    each = [one for span in (range(1), range(1, 3)) for one in followers(shared, "abc", span, None)]
    assert [one.take()[:, 0].tolist() for one in each] == [[0, 3], [1, 4], [2]]


def test_files_and_finished_lines_name_the_agents(tmp_path):
    append(tmp_path / "a.csv", "id,x\n7,1\n8,2\n9")
    append(tmp_path / "b.csv", "id,x\n7,3\n")
    assert agent_names(scenario(tmp_path, data="a.csv", agent_column="id")) == ["7", "8"]
    (b,) = followers(scenario(tmp_path, data="*.csv"), "ab", range(1, 2), None)
    assert b.take().tolist() == [[7, 3]]
