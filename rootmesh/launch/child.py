"""A node process of a local run. Its lifeline is a private socket pair to the fork server."""

import os
import pickle
import socket
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rootmesh.errors import InputError, RunError
from rootmesh.node.daemon import Setup, serve

_STDIN = 0


@dataclass(frozen=True)
class Briefing:
    setup: Setup
    rank: int
    ranks: int


def main(scenario: bytes, pickled: bytes, stdin: int | None, lifeline: socket.socket) -> int:
    """The reason for a failure goes to the launcher, which reports it once."""
    briefing: Briefing = pickle.loads(pickled)
    _hint_scheduler(briefing.rank, briefing.ranks)
    np.random.seed()  # Or a function that draws from it gives every node the same noise.
    if stdin is not None:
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
        lifeline.send(reason.encode(errors="backslashreplace"), socket.MSG_DONTWAIT)
    return code


def _hint_scheduler(rank: int, ranks: int) -> None:
    """Linux otherwise lets nodes that wake each other share a core. Threads inherit the hints."""
    with suppress(AttributeError, OSError):
        cores = sorted(os.sched_getaffinity(0))
        if ranks % len(cores) == 0:
            os.sched_setaffinity(0, {cores[rank * len(cores) // ranks]})
        if ranks > len(cores):  # A node finishes its slot before the next takes over.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _keep_quiet(message: str) -> None:
    """The launcher speaks for the run."""


def _end_with_parent(lifeline: socket.socket) -> None:
    with suppress(OSError):
        lifeline.recv(1)
    try:
        sys.stdout.flush()
    finally:
        os._exit(3)
