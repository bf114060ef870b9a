"""Starting the node processes of a local run, and making sure that they end.

Where it can, one fresh interpreter imports the node's code and forks them all. They start sooner,
share memory, and have the same addresses, so a core that switches between them stays warm. This
process is never forked itself, as it may have threads.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from rootmesh.adoption import Adopted, adopting
from rootmesh.child import PID_BYTES, Briefing
from rootmesh.core.errors import InputError, RunError
from rootmesh.node.daemon import Setup

# Ctrl-C reaches the whole process group, and only the parent may act on it. The parent's path
# must be in place before anything is imported through it.
_BOOT = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
import pickle
with open(int(sys.argv[1]), "rb", closefd=False) as parent:
    sys.path[:], briefings, scenario = pickle.load(parent)
from rootmesh.child import main
sys.exit(main(pickle.loads(briefings), scenario))
"""
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
_GRACE = 1.0
_LONGEST_REASON = 1 << 16


@dataclass(eq=False)
class Child:
    identity: bytes
    lifeline: socket.socket
    stdin: IO[bytes] | None
    process: subprocess.Popen[bytes] | Adopted

    def cause_of_death(self) -> InputError | RunError:
        reason, code = "", self.process.wait()
        with suppress(OSError):
            reason = self.lifeline.recv(_LONGEST_REASON, socket.MSG_DONTWAIT).decode(
                errors="replace"
            )
        if code == 2 and reason:
            return InputError(reason)
        ending = f":\n{reason}" if reason else "."
        return RunError(f"A node process ended with {_how(code)}{ending}")


@contextmanager
def started(scenario: bytes, setups: Sequence[Setup], piped: bool) -> Iterator[list[Child]]:
    """A process for each setup, given the pickled scenario. None outlives the block."""
    children: list[Child] = []
    try:
        with adopting() as together:
            seats = range(len(setups))
            for brood in [seats] if together else [[seat] for seat in seats]:
                children.extend(_start(scenario, setups, brood, piped))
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


def cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _start(
    scenario: bytes, setups: Sequence[Setup], brood: Sequence[int], piped: bool
) -> Iterator[Child]:
    """The nodes of these seats, from one interpreter."""
    usable, nodes = cores(), len(setups)
    briefings, ours = [], []
    with ExitStack() as theirs:
        for seat in brood:
            lifeline, far_end = socket.socketpair()
            reader, writer = os.pipe() if piped else (None, None)
            theirs.enter_context(far_end)
            if reader is not None:
                theirs.callback(os.close, reader)
            core = None if nodes % len(usable) else usable[seat * len(usable) // nodes]
            briefings.append(
                Briefing(setups[seat], far_end.fileno(), reader, core, nodes > len(usable))
            )
            stdin = None if writer is None else os.fdopen(writer, "wb", buffering=0)
            ours.append((setups[seat].identity, lifeline, stdin))
        process = _boot(briefings)
    path = [os.fspath(entry) for entry in sys.path]
    with suppress(ConnectionError):  # It has died, which is reported later.
        ours[0][1].sendall(pickle.dumps((path, pickle.dumps(briefings), scenario)))
    if len(brood) == 1:
        yield Child(*ours[0], process)
        return
    code = process.wait()
    for identity, lifeline, stdin in ours:
        pid = b""
        with suppress(ConnectionError):
            pid = lifeline.recv(PID_BYTES)
        if not pid:
            raise RunError(f"The node processes could not be started: {_how(code)}.")
        yield Child(identity, lifeline, stdin, Adopted(int.from_bytes(pid)))


def _boot(briefings: Sequence[Briefing]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        # -P keeps the user's files from standing in for the standard modules of the boot code.
        [sys.executable, "-P", "-c", _BOOT, str(briefings[0].lifeline)],
        stdin=subprocess.DEVNULL,
        pass_fds=[fd for each in briefings for fd in (each.lifeline, each.stdin) if fd is not None],
        env=os.environ | _ONE_THREAD,
    )


def _how(code: int) -> str:
    return f"exit code {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"


def _await_ends(children: Sequence[Child]) -> None:
    until = time.monotonic() + _GRACE
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(max(0.0, until - time.monotonic()))
