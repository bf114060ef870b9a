"""The result says which nodes ran other software."""

import numpy as np
import pytest
from daemons import problems
from daemons.world import World

import rootmesh

FUNCTION = "def observe(agent, x, rng):\n    return {} - x\n"
ALGORITHM = """
import rootmesh

class Own(rootmesh.Algorithm):
    def update(self, state, mixed, slot):
        return {{"x": mixed + {} * slot.step * slot.observe(mixed)}}
"""


@pytest.fixture
def on_machine(tmp_path):
    """Gives the scenario as it is on a machine with these files."""

    def scenario(host, function=FUNCTION.format(1), algorithm=ALGORITHM.format(1)):  # noqa: B008
        folder = tmp_path / host
        folder.mkdir()
        for name, text in {"f.py": function, "a.py": algorithm}.items():
            if text is not None:
                (folder / name).write_bytes(text.encode())
        changes = {"problem.function": f"{folder}/f.py:observe", "slots": 60}
        changes["algorithm.name"] = f"{folder}/a.py:Own"
        return rootmesh.vary(problems.scenario(agents=3), changes)

    return scenario


def started(coordinator, nodes):
    world = World(coordinator, len(nodes))
    world.start_coordinator()
    for agent, world.scenario in enumerate(nodes):
        world.start_node(str(agent), agent=str(agent))
    return world


@pytest.mark.parametrize(
    ("files", "key"),
    [
        ({"function": FUNCTION.format(31)}, "problem.function"),
        ({"algorithm": ALGORITHM.format(0.9)}, "algorithm.name"),
    ],
)
def test_a_file_that_differs_is_named(on_machine, files, key):
    same = on_machine("same")
    result = started(same, [same, on_machine("other", **files), same]).finish()
    assert result.notes == [
        f"For agent 1, the file that {key} names differs from the coordinator's."
    ]


def test_the_folder_and_line_ends_make_no_difference(on_machine):
    windows = on_machine("windows", FUNCTION.format(1).replace("\n", "\r\n"))
    assert started(on_machine("hub"), [windows] * 3).finish().notes == []


def test_a_coordinator_without_the_file_compares_the_nodes(on_machine):
    same, other = on_machine("same"), on_machine("other", FUNCTION.format(31))
    assert started(on_machine("hub", None), [other, same, same]).finish().notes == [
        "For agent 0, the file that problem.function names differs from that of agents 1, 2."
    ]


def test_a_latecomer_with_another_numpy_is_named(monkeypatch):
    scenario, version = problems.scenario(agents=3), np.__version__
    world = started(scenario, [scenario] * 3)
    world.run_until(lambda: world.slot >= 5)
    world.nodes["2"].alive = False
    monkeypatch.setattr(np, "__version__", "9.9.9")
    world.start_node("2", agent="2")
    (note,) = world.finish().notes
    assert note.startswith(f"NumPy is {version} on the coordinator, but 9.9.9 for agent 2.")


@pytest.mark.slow
def test_the_summary_says_who_differs(cluster):
    cluster.write(2, FUNCTION.format(1), slots=100)
    coordinator = cluster.coordinator("--out", "out")
    cluster.node("--agent", "0").says("Hosting")
    (cluster.folder / "function.py").write_text(FUNCTION.format(21))
    cluster.node("--agent", "1")
    assert "For agent 1, the file that problem.function" in coordinator.ends(0, 1)
    np.testing.assert_allclose(cluster.result()["estimate"], 11, rtol=0.01)
