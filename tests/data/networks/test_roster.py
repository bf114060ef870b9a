import pytest

from rootmesh.data.networks.roster import roster
from rootmesh.errors import InputError
from rootmesh.topologies.names import Numbered, ordered


def test_numbered_names_behave_like_their_list():
    names = Numbered(12)
    assert list(names) == [str(number) for number in range(12)]
    assert (names[-1], names[2:4], names.index("10")) == ("11", ["2", "3"], 10)
    assert not any(name in names for name in ("12", "01", "-1", "", "²", 3))
    with pytest.raises(ValueError, match="no agent"):
        names.index("12")


def test_names_are_ordered_numerically_only_if_all_are_numbers():
    assert ordered(["10", "9", "-1", "2.5"]) == ["-1", "2.5", "9", "10"]
    assert ordered(["10", "9", "nan"]) == ["10", "9", "nan"]


def test_agents_that_one_source_lacks_are_left_out():
    assert roster(None, ["b", "a", "c"], ["d", "b", "a"]) == (["a", "b"], ["c", "d"])
    assert roster([10, 2], ["2", "3", "10"]) == (["2", "10"], ["3"])
    assert roster(2, ["b", "a"]) == (["a", "b"], [])


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ((None, None), "Set network.agents"),
        ((3, ["a", "b"]), "is 3, but the data names 2"),
        ((None, ["a", "b"], ["1", "2"]), "the data has a, b; the network's file has 1, 2"),
        (([1, "1"], None), "more than once"),
        (([], None), "at least one"),
    ],
)
def test_conflicts_are_refused(sources, message):
    with pytest.raises(InputError, match=message):
        roster(*sources)
