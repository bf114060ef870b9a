"""Becoming the parent of processes that a child has forked, which Linux allows."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SET_CHILD_SUBREAPER, _GET_CHILD_SUBREAPER = 36, 37
_POLL_SECONDS = 0.005
_one_at_a_time = threading.Lock()


def can_adopt() -> bool:
    if sys.platform != "linux":
        return False
    with adopting() as allowed:
        return allowed


@contextmanager
def adopting() -> Iterator[bool]:
    """The children of any descendant that exits within the block become this process's own."""
    prctl, before = ctypes.CDLL(None).prctl, ctypes.c_int()
    with _one_at_a_time:
        prctl(_GET_CHILD_SUBREAPER, ctypes.byref(before))
        try:
            yield prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) == 0
        finally:
            prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(before.value))


class Adopted:
    """An adopted child, with the methods of `subprocess.Popen` that end one."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            try:
                ended, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # The program ignores SIGCHLD, so the status is lost.
                ended, status = self.pid, 0
            if ended:
                self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode

    def wait(self, timeout: float = float("inf")) -> int:
        until = time.monotonic() + timeout
        while (code := self.poll()) is None:
            if time.monotonic() >= until:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(_POLL_SECONDS)
        return code

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
