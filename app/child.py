"""A node process that the launcher starts. Its lifeline is a private socket pair to the parent."""

import gc
import os
import pickle
import socket
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rootmesh.core.errors import InputError, RunError
from rootmesh.node.daemon import Setup, serve

_STDIN = 0


@dataclass(frozen=True)
class Briefing:
    setup: Setup
    lifeline: int
    """This and `stdin` are descriptors that the process inherits."""
    stdin: int | None
    core: int | None
    crowded: bool
    """There are more nodes than cores."""


def main(briefings: list[Briefing], scenario: bytes) -> int:
    """Serve as the one node briefed, or fork one for each of several."""
    if len(briefings) == 1:
        return _serve(briefings[0], scenario)
    gc.freeze()  # A collection would write to every page, and so end their sharing.
    pids = []
    for seat, briefing in enumerate(briefings):
        try:
            pid = os.fork()
        except OSError as error:
            print(f"Cannot start another process: {error.strerror}.", file=sys.stderr)
            break
        if pid == 0:
            for other in briefings[seat + 1 :]:
                _close(other)
            np.random.seed()  # Or a function that draws from it gives every node the same noise.
            return _serve(briefing, scenario)
        pids.append(pid)
        _close(briefing)
    with suppress(ConnectionError), socket.socket(fileno=_STDIN) as parent:
        parent.sendall(f"{' '.join(map(str, pids))}\n".encode())
        parent.recv(1)  # It hangs up when it is ready to adopt them.
    return 0 if len(pids) == len(briefings) else 3


def _close(briefing: Briefing) -> None:
    os.close(briefing.lifeline)
    if briefing.stdin is not None:
        os.close(briefing.stdin)


def _serve(briefing: Briefing, scenario: bytes) -> int:
    """The reason for a failure goes to the parent, which reports it once."""
    _hint_scheduler(briefing)
    lifeline = socket.socket(fileno=briefing.lifeline)
    lifeline.set_inheritable(False)
    stdin = os.open(os.devnull, os.O_RDONLY) if briefing.stdin is None else briefing.stdin
    os.dup2(stdin, _STDIN)
    os.close(stdin)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    try:
        serve(pickle.loads(scenario), briefing.setup, _keep_quiet, threading.Event())
    except (InputError, RunError) as error:
        reason, code = str(error), 2 if isinstance(error, InputError) else 3
    except Exception:
        reason, code = traceback.format_exc().rstrip(), 3
    else:
        return 0
    with suppress(OSError):
        lifeline.send(reason.encode(errors="replace"), socket.MSG_DONTWAIT)
    return code


def _hint_scheduler(briefing: Briefing) -> None:
    """Linux otherwise lets nodes that wake each other share a core. Threads inherit the hints."""
    with suppress(AttributeError, OSError):
        if briefing.core is not None:
            os.sched_setaffinity(0, {briefing.core})
        if briefing.crowded:  # A node finishes its slot before the next takes over.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _keep_quiet(message: str) -> None:
    """The parent speaks for the run."""


def _end_with_parent(lifeline: socket.socket) -> None:
    with suppress(OSError):
        lifeline.recv(1)
    try:
        sys.stdout.flush()
    finally:
        os._exit(3)
