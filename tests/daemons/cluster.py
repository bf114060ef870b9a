"""Real rootmesh processes on loopback, and waiting for what they say and write."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil

import rootmesh
from rootmesh.coordinator.checkpoints import FILES, Checkpoints
from rootmesh.transport.keys import write_new_key
from rootmesh.transport.shell import read_stored

PATIENCE = 120
FUNCTION = """
import numpy as np

def observe(agent, x, rng):
    return agent * np.array([1.0, -1.0, 0.5]) - x + rng.normal(0, 0.1, 3)
"""
SCENARIO = """
{top}
[problem]
kind = "root"
function = "function.py:observe"
dimension = 3
[network]
kind = "ring"
agents = {agents}
[algorithm]
step = {{scale = 2, offset = 1}}
bound = {{first = 100}}
"""


def until(condition):
    limit = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < limit
        time.sleep(0.01)
    return found


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def nodes_of(pid):
    """The node processes of a local run, which are the children of its fork server."""
    nodes = (node for child in psutil.Process(pid).children() for node in child.children())
    return sorted(nodes, key=lambda node: (node.create_time(), node.pid))


class Command:
    def __init__(self, arguments, folder, **options):
        self.process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL} | options,
        )
        self.output, self._lines = "", queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.output += line
                self._lines.put(line)
        self._lines.put(None)

    def says(self, pattern):
        while (line := self._lines.get(timeout=PATIENCE)) is not None:
            if match := re.search(pattern, line):
                return match
        raise AssertionError(f"It ended without saying {pattern!r}:\n{self.output}")

    def ends(self, *codes):
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        assert code in codes, self.output
        return self.output

    def send(self, number, group=False):
        (os.killpg if group else os.kill)(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def children(self):
        return [node.pid for node in nodes_of(self.process.pid)]


class Cluster:
    def __init__(self, folder):
        self.folder, self.commands, self.address = folder, [], "tcp://127.0.0.1:0"
        write_new_key(folder / "net.key")

    def write(self, agents=3, function=FUNCTION, **top):
        (self.folder / "function.py").write_text(function)
        lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in top.items())
        (self.folder / "s.toml").write_text(SCENARIO.format(top=lines, agents=agents))

    def python(self, *arguments, **options):
        self.commands.append(Command(arguments, self.folder, **options))
        return self.commands[-1]

    def rootmesh(self, *arguments, **options):
        return self.python("-m", "rootmesh", *arguments, **options)

    def coordinator(self, *more):
        """After the first, each is started on the same port."""
        arguments = ("s.toml", "--bind", self.address, "--key", "net.key", *more)
        command = self.rootmesh("coordinator", *arguments)
        self.address = command.says(r"Listening on (\S+)")[1]
        return command

    def node(self, *more):
        arguments = ("s.toml", "--coordinator", self.address, "--key", "net.key", *more)
        return self.rootmesh("node", *arguments)

    def reaches(self, slot, out="out"):
        """Wait until a checkpoint is this far, and give its slot."""

        def reached():
            for state in self.folder.glob(f"{out}/state"):
                if files := read_stored(state, FILES[:1]):
                    found = Checkpoints.read(files).newest().slot
                    return found >= slot and found
            return False

        return until(reached)

    def result(self, out="out"):
        (folder,) = self.folder.glob(out)
        with np.load(folder / "agents.npz") as agents:
            return json.loads((folder / "result.json").read_text()) | dict(agents)

    def assert_matches_simulator(self, out="out"):
        result, expected = (
            self.result(out),
            rootmesh.simulate(rootmesh.load(self.folder / "s.toml")),
        )
        assert (result["missed"], result["slots"]) == (0, expected.slots)
        np.testing.assert_allclose(result["estimates"], expected.estimates, rtol=0, atol=1e-9)
        assert not list(self.folder.glob(f"{out}/state"))

    def close(self):
        for command in self.commands:
            if command.process.poll() is None:
                command.send(signal.SIGKILL, group=True)
                command.process.wait()
