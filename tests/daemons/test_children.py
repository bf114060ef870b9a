"""How a local run's node processes come to be."""

import os
import random
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from daemons import problems

import rootmesh
from rootmesh import children

NODES = 3


@pytest.fixture(params=["forked", pytest.param("one by one", marks=pytest.mark.slow)])
def either_start(request, monkeypatch):
    if request.param == "one by one":
        monkeypatch.setattr(children, "can_adopt", lambda: False)


def test_each_node_is_a_child_with_random_numbers_of_its_own(either_start):
    def observe(agent, x, rng):
        return [np.random.random(), random.random(), os.getpid() / 1e9, os.getppid() / 1e9]

    scenario = rootmesh.scenario(
        problem={"kind": "root", "function": observe, "dimension": 4},
        network={"kind": "ring", "agents": NODES},
        algorithm={"name": "dsaa", "step": {"scale": 1, "power": 0}},
        slots=1,
    )
    *own, parents = rootmesh.run(scenario, processes=NODES).estimates.T
    assert [len(set(column)) for column in own] == [NODES] * 3
    np.testing.assert_allclose(parents * 1e9, os.getpid())


def test_the_program_adopts_no_orphans_after_a_run():
    rootmesh.run(problems.scenario(slots=1), processes=2)
    leave_an_orphan = """
import os
if os.fork() == 0:
    input()
    print(os.getppid())
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", leave_an_orphan], **pipes) as parent:
        parent.wait()
        assert int(parent.communicate(b"\n")[0]) != os.getpid()


@pytest.mark.slow
def test_a_program_that_ignores_its_children_and_times_out_its_sockets_can_run():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    socket.setdefaulttimeout(0.01)
    try:
        result = rootmesh.run(problems.scenario(slots=20), processes=2)
    finally:
        signal.signal(signal.SIGCHLD, before)
        socket.setdefaulttimeout(None)
    problems.assert_same(result, rootmesh.simulate(problems.scenario(slots=20)))


def test_an_interrupted_start_leaves_no_process(either_start, monkeypatch):
    def brief_and_interrupt(*arguments):
        brief(*arguments)
        raise KeyboardInterrupt

    def own_children():
        listings = Path("/proc/self/task").glob("*/children")
        return {pid for listing in listings for pid in listing.read_text().split()}

    brief, before = children._brief, own_children()
    monkeypatch.setattr(children, "_brief", brief_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        rootmesh.run(problems.scenario(), processes=NODES)
    assert own_children() <= before


def test_an_interpreter_that_cannot_start_fails_the_run(either_start, monkeypatch):
    monkeypatch.setattr(children, "_BOOT", "raise SystemExit(7)")
    with pytest.raises(rootmesh.RunError, match="exit code 7"):
        rootmesh.run(problems.scenario(), processes=2)
