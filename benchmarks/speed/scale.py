"""Memory, set-up time and the coordinator's load, each measured in processes of its own."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import work
from figures import report

import rootmesh

_COMMAND = [sys.executable, "-m", "rootmesh"]
_WARM_UP = 300
_PAPER_RUN = """
import json, sys, time
began = time.perf_counter()
import rootmesh
changes = {"network.agents": int(sys.argv[1]), "slots": int(sys.argv[2])}
result = rootmesh.simulate(rootmesh.vary(rootmesh.load("paper-pca"), changes))
print(json.dumps([result.seconds, time.perf_counter() - began - result.seconds]))
"""
_SCENARIO = """
problem = { kind = "root", function = "descend.py:descend", dimension = 9 }
network = { kind = "ring" }
algorithm = { step = { scale = 0.01, power = 0 }, bound = { first = 100 } }
"""
_FUNCTION = f"""
import numpy as np
THETA = np.random.default_rng(0).normal(size=(128, {work.DIMENSION}))
def descend(agent, x, rng):
    return THETA[agent] - x
"""


def _cost(process):
    """Wait for a process, and give its CPU seconds."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (0, 1), process.args
    return usage.ru_utime + usage.ru_stime


def _peak_megabytes(pid):
    # The peak that wait4 reports starts at the parent's size.
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _paper_run(agents, slots):
    """Seconds a slot, seconds for all else, and peak megabytes."""
    code = f"{_PAPER_RUN}sys.stdout.flush(); sys.stdin.read()"
    command = [sys.executable, "-c", code, str(agents), str(slots)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        seconds, rest = json.loads(process.stdout.readline())
        return seconds / slots, rest, _peak_megabytes(process.pid)


def many_agents():
    small, _, _ = _paper_run(10_000, 200)
    large, rest, megabytes = _paper_run(1_000_000, 200)
    report("Example V.3, a million agents: peak GB", megabytes / 1024, "≤", 2)
    report("  set-up and closing, in slots", rest / large, "≤", 50, f"{large:.2f} s a slot")
    report("  time per agent and slot / that of 10,000 agents", large / 100 / small, "≤", 2.5)
    short, long = (_paper_run(1000, slots)[2] for slots in (1000, 50_000))
    report("Memory after 50,000 slots / after 1,000", long / short, "≤", 1.02)


def _daemons(folder, agents, slots):
    """Seconds of the coordinator's CPU, the nodes' CPU and the run; and a node's megabytes."""
    out = folder / f"{agents}-{slots}"
    shared = [folder / "s.toml", "--key", folder / "key"]
    shared += ["--set", f"slots={slots}", "--set", f"network.agents={agents}"]
    quiet = {"stdout": subprocess.DEVNULL, "text": True}
    command = [*_COMMAND, "coordinator", *shared, "--bind", "tcp://127.0.0.1:0", "--out", out]
    coordinator = subprocess.Popen(command, stderr=subprocess.PIPE, **quiet)
    address = re.search(r"tcp://[\d.]+:\d+", coordinator.stderr.readline())[0]
    command = [*_COMMAND, "node", *shared, "--coordinator", address]
    nodes = [subprocess.Popen(command, stderr=subprocess.DEVNULL, **quiet) for _ in range(agents)]
    megabytes = 0
    while os.waitid(os.P_PID, nodes[0].pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        try:
            megabytes = _peak_megabytes(nodes[0].pid)
        except TypeError:  # It ended just now.
            break
        time.sleep(0.1)
    spent = _cost(coordinator), sum(map(_cost, nodes))
    result = json.loads((out / "result.json").read_text())
    assert result["missed"] == 0
    expected = work.bare_loop(agents, slots)[1]
    np.testing.assert_allclose(np.load(out / "agents.npz")["estimates"], expected, atol=1e-9)
    return np.array([*spent, result["seconds"]]), megabytes


def many_nodes():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "s.toml").write_text(_SCENARIO)
        (folder / "descend.py").write_text(_FUNCTION)
        subprocess.run([*_COMMAND, "keygen", folder / "key"], check=True, capture_output=True)
        for agents, slots in [(8, 10_000), (32, 3500), (128, 1000)]:
            # The difference of two runs leaves out start-up and the report.
            (short, _), (long, megabytes) = (_daemons(folder, agents, n) for n in (_WARM_UP, slots))
            coordinator, nodes, seconds = long - short
            target = ("≤", 5) if agents == 32 else (None, None)
            detail = (
                f"{1e6 * coordinator / agents / (slots - _WARM_UP):.1f} µs a node and slot; "
                f"{(slots - _WARM_UP) / seconds:,.0f} slots/s"
            )
            report(
                f"Coordinator's CPU, % of {agents} nodes'",
                100 * coordinator / nodes,
                *target,
                detail,
            )
        report("A node's peak MB", megabytes, "≤", 70)


def long_estimates():
    problem = {"kind": "root", "function": lambda agent, x, rng: agent - x, "dimension": 100_000}
    algorithm = {"step": {"scale": 1}, "bound": {"first": 1e6}}
    network = {"kind": "ring", "agents": 4}
    scenario = rootmesh.scenario(problem=problem, network=network, algorithm=algorithm, slots=200)
    result = rootmesh.run(scenario, processes=4)
    np.testing.assert_allclose(result.estimates, rootmesh.simulate(scenario).estimates, atol=1e-9)
    report("Estimates of 100,000 floats, 4 nodes: slots/s", result.slots / result.seconds)


def start_up():
    def seconds(command):
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began

    commands = [*_COMMAND, "--help"], [sys.executable, "-c", "import numpy"]
    ours, numpy = (min(seconds(command) for _ in range(7)) for command in commands)
    report("rootmesh --help / import numpy", ours / numpy, "≤", 2, f"{1000 * ours:.0f} ms")
