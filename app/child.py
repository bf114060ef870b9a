"""A node process that the launcher starts. Its lifeline is a private socket pair to the parent."""

import os
import pickle
import socket
import sys
import threading
import traceback
from contextlib import suppress

from rootmesh.core.errors import InputError, RunError
from rootmesh.node.daemon import serve


def main(lifeline: socket.socket, briefing: bytes, scenario: bytes) -> int:
    """Serve as a node. The reason for a failure goes to the parent, which reports it once."""
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    try:
        serve(pickle.loads(scenario), pickle.loads(briefing), _keep_quiet, threading.Event())
    except (InputError, RunError) as error:
        reason, code = str(error), 2 if isinstance(error, InputError) else 3
    except Exception:
        reason, code = traceback.format_exc().rstrip(), 3
    else:
        return 0
    with suppress(OSError):
        lifeline.send(reason.encode(errors="replace"), socket.MSG_DONTWAIT)
    return code


def _keep_quiet(message: str) -> None:
    """The parent speaks for the run."""


def _end_with_parent(lifeline: socket.socket) -> None:
    with suppress(OSError):
        lifeline.recv(1)
    try:
        sys.stdout.flush()
    finally:
        os._exit(3)
