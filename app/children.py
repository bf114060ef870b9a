"""Starting the node processes of a local run, and making sure that they end."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rootmesh.core.errors import InputError, RunError
from rootmesh.node.daemon import Setup

# Ctrl-C reaches the whole process group, and only the parent may act on it. The parent's path
# must be in place before anything is imported through it.
_BOOT = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
import pickle, socket
lifeline = socket.socket(fileno=int(sys.argv[1]))
lifeline.set_inheritable(False)
with lifeline.makefile("rb") as parent:
    sys.path[:], *briefing = pickle.load(parent)
from rootmesh.child import main
sys.exit(main(lifeline, *briefing))
"""
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
_GRACE = 1.0
_LONGEST_REASON = 1 << 16


@dataclass(eq=False)
class Child:
    identity: bytes
    process: subprocess.Popen[bytes]
    lifeline: socket.socket

    def cause_of_death(self) -> InputError | RunError:
        reason, code = "", self.process.returncode
        with suppress(OSError):
            reason = self.lifeline.recv(_LONGEST_REASON, socket.MSG_DONTWAIT).decode(
                errors="replace"
            )
        if code == 2 and reason:
            return InputError(reason)
        how = f"exit code {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
        return RunError(f"A node process ended with {how}" + (f":\n{reason}" if reason else "."))


@contextmanager
def started(scenario: bytes, setups: Sequence[Setup], piped: bool) -> Iterator[list[Child]]:
    """A process for each setup, given the pickled scenario. None outlives the block."""
    children: list[Child] = []
    try:
        for setup in setups:
            children.append(_start(setup.identity, piped))
        _share_cores(children)
        path = [os.fspath(entry) for entry in sys.path]
        for child, setup in zip(children, setups, strict=True):
            with suppress(ConnectionError):  # It has died, which the coordinator's loop reports.
                child.lifeline.sendall(pickle.dumps((path, pickle.dumps(setup), scenario)))
        yield children
        _await_ends(children)
    finally:
        try:
            for child in children:
                child.lifeline.close()
            _await_ends(children)
        finally:
            for child in children:
                child.process.kill()
            for child in children:
                child.process.wait()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _share_cores(children: Sequence[Child]) -> None:
    """Hints for Linux's scheduler, which otherwise lets nodes that wake each other share a core."""
    with suppress(AttributeError, OSError):
        ours = sorted(os.sched_getaffinity(0))
        for seat, child in enumerate(children):
            if len(children) % len(ours) == 0:
                os.sched_setaffinity(child.process.pid, {ours[seat * len(ours) // len(children)]})
            if len(children) > len(ours):  # A node finishes its slot before the next takes over.
                os.sched_setscheduler(child.process.pid, os.SCHED_BATCH, os.sched_param(0))


def _start(identity: bytes, piped: bool) -> Child:
    ours, theirs = socket.socketpair()
    with theirs:
        # -P keeps the user's files from standing in for the standard modules of the boot code.
        command = [sys.executable, "-P", "-c", _BOOT, str(theirs.fileno())]
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=os.environ | _ONE_THREAD,
            bufsize=0,
        )
    return Child(identity, process, ours)


def _await_ends(children: Sequence[Child]) -> None:
    until = time.monotonic() + _GRACE
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(max(0.0, until - time.monotonic()))
