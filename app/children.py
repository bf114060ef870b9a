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

from rootmesh.adoption import Adopted, adopting, can_adopt
from rootmesh.child import Briefing
from rootmesh.core.errors import InputError, RunError
from rootmesh.node.daemon import Setup

# Ctrl-C reaches the whole process group, and only the parent may act on it. The parent's path
# must be in place before anything is imported through it.
_BOOT = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
import pickle
with open(0, "rb", closefd=False) as parent:
    try:
        sys.path[:], briefings, scenario = pickle.load(parent)
    except (EOFError, pickle.UnpicklingError):
        sys.exit(3)
from rootmesh.child import main
sys.exit(main(pickle.loads(briefings), scenario))
"""
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
_GRACE = 1.0
_LONGEST_REASON = 1 << 16

_Process = subprocess.Popen[bytes] | Adopted


@dataclass(eq=False)
class Child:
    identity: bytes
    lifeline: socket.socket
    stdin: IO[bytes] | None
    process: _Process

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
    processes: list[_Process] = []
    with ExitStack() as ours:
        ours.callback(_end, processes)
        with ExitStack() as theirs:
            briefings, near_ends = [], []
            for seat, setup in enumerate(setups):
                lifeline, far_end = _socket_pair()
                ours.enter_context(lifeline)
                theirs.enter_context(far_end)
                reader, stdin = _pipe(ours, theirs) if piped else (None, None)
                near_ends.append((setup.identity, lifeline, stdin))
                placing = _placing(seat, len(setups))
                briefings.append(Briefing(setup, far_end.fileno(), reader, *placing))
            if len(briefings) > 1 and can_adopt():
                _fork_all(scenario, briefings, processes)
            else:
                _start_each(scenario, briefings, processes)
        yield [Child(*ends, process) for ends, process in zip(near_ends, processes, strict=True)]
        _await_ends(processes)


def cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # The program may have set a default timeout.
    return pair


def _pipe(ours: ExitStack, theirs: ExitStack) -> tuple[int, IO[bytes]]:
    reader, writer = os.pipe()
    theirs.callback(os.close, reader)
    return reader, ours.enter_context(os.fdopen(writer, "wb", buffering=0))


def _placing(seat: int, nodes: int) -> tuple[int | None, bool]:
    """A node's own core, if they share out evenly, and whether it has to share that."""
    usable = cores()
    core = None if nodes % len(usable) else usable[seat * len(usable) // nodes]
    return core, nodes > len(usable)


def _start_each(scenario: bytes, briefings: list[Briefing], processes: list[_Process]) -> None:
    for briefing in briefings:
        process, channel = _boot([briefing])
        processes.append(process)
        with channel:
            _brief(channel, scenario, [briefing])


def _fork_all(scenario: bytes, briefings: list[Briefing], processes: list[_Process]) -> None:
    """However this ends, `processes` has every node that came to be."""
    forker, channel = _boot(briefings)
    with channel:
        try:
            _brief(channel, scenario, briefings)
            with suppress(ConnectionError):
                channel.recv(1, socket.MSG_PEEK)
        finally:
            with adopting():
                channel.shutdown(socket.SHUT_WR)
                forker.wait()
            with suppress(ConnectionError), channel.makefile("rb") as pids:
                processes.extend(Adopted(int(pid)) for pid in pids.readline().split())
    if len(processes) < len(briefings):
        raise RunError(f"The node processes could not be started: {_how(forker.wait())}.")


def _boot(briefings: list[Briefing]) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """An interpreter, and the socket that is its standard input until it is a node."""
    channel, far_end = _socket_pair()
    inherited = [fd for each in briefings for fd in (each.lifeline, each.stdin) if fd is not None]
    # -P keeps the user's files from standing in for the standard modules of the boot code.
    command, env = [sys.executable, "-P", "-c", _BOOT], os.environ | _ONE_THREAD
    with far_end:
        process = subprocess.Popen(command, stdin=far_end.fileno(), pass_fds=inherited, env=env)
    return process, channel


def _brief(channel: socket.socket, scenario: bytes, briefings: list[Briefing]) -> None:
    path = [os.fspath(entry) for entry in sys.path]
    with suppress(ConnectionError):  # It has died, which is reported later.
        channel.sendall(pickle.dumps((path, pickle.dumps(briefings), scenario)))


def _how(code: int) -> str:
    return f"exit code {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"


def _end(processes: list[_Process]) -> None:
    """Their lifelines are closed by now, so only one that is stuck has to be killed."""
    try:
        _await_ends(processes)
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()


def _await_ends(processes: list[_Process]) -> None:
    until = time.monotonic() + _GRACE
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0.0, until - time.monotonic()))
