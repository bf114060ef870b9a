"""Copying this process's standard input to each of its children."""

import os
import select
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

_PIECE = 1 << 16
_POLL_MS = 100


@contextmanager
def sharing_input(pipes: Sequence[IO[bytes]]) -> Iterator[None]:
    """Each pipe gets all of the input, and is closed where that ends."""
    if not pipes:
        yield
        return
    done = threading.Event()
    thread = threading.Thread(target=_copy, args=(pipes, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _copy(pipes: Sequence[IO[bytes]], done: threading.Event) -> None:
    """Read more whenever a child has no backlog, so that one full pipe holds up no other."""
    backlogs = {pipe: deque[bytes]() for pipe in pipes}
    try:
        source, ended = sys.stdin.fileno(), False
        for pipe in pipes:
            os.set_blocking(pipe.fileno(), False)
        while backlogs and not done.is_set():
            poll = select.poll()
            if not ended and not all(backlogs.values()):
                poll.register(source, select.POLLIN)
            for pipe in filter(backlogs.get, backlogs):
                poll.register(pipe, select.POLLOUT)
            if source in dict(poll.poll(_POLL_MS)):
                piece = os.read(source, _PIECE)
                ended = not piece
                for backlog in backlogs.values() if piece else ():
                    backlog.append(piece)
            for pipe, backlog in list(backlogs.items()):
                if not _write(pipe, backlog) or (ended and not backlog):
                    pipe.close()
                    del backlogs[pipe]
    finally:
        for pipe in pipes:
            pipe.close()


def _write(pipe: IO[bytes], backlog: deque[bytes]) -> bool:
    """Pass on what fits, and say whether the child still reads."""
    try:
        while backlog:
            backlog[0] = backlog[0][os.write(pipe.fileno(), backlog[0]) :]
            if not backlog[0]:
                backlog.popleft()
    except BlockingIOError:
        return True
    except BrokenPipeError:
        return False
    return True
