"""The little of asyncio that a daemon's shell needs."""

import asyncio
from collections.abc import Awaitable, Callable

import zmq

from rootmesh.transport.sockets import Socket


class Loop:
    """An event loop that ends at the first exception, where asyncio would log it and go on."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[Exception | None] = self._loop.create_future()
        self._due: set[Callable[[], None]] = set()

    @staticmethod
    def run(serve: Callable[["Loop"], Awaitable[None]]) -> None:
        """Run `serve` on a new event loop, and raise what it was ended with."""

        async def main() -> None:
            loop = Loop()
            await serve(loop)
            if error := loop._ended.result():
                raise error

        # asyncio.run would take over Ctrl-C, and change the thread's current loop.
        events = asyncio.SelectorEventLoop()
        task = events.create_task(main())
        try:
            events.run_until_complete(task)
        finally:
            if task.cancel():
                events.run_until_complete(asyncio.wait([task]))
            events.close()

    @property
    def over(self) -> bool:
        return self._ended.done()

    def end(self, error: Exception | None = None) -> None:
        if not self.over:
            self._ended.set_result(error)

    async def pause(self, seconds: float) -> None:
        """Serve sockets and timers for this long, or until the end."""
        await asyncio.wait([self._ended], timeout=seconds)

    def on_readable(self, socket: Socket, serve: Callable[[], None]) -> None:
        descriptor = socket.getsockopt(zmq.FD)
        assert isinstance(descriptor, int)
        self._loop.add_reader(descriptor, self._guarded, serve)

    def soon(self, serve: Callable[[], None]) -> None:
        if serve not in self._due:
            self._due.add(serve)
            self._loop.call_soon(self._guarded, serve)

    def later(self, seconds: float, serve: Callable[[], None]) -> None:
        self._loop.call_later(seconds, self._guarded, serve)

    def _guarded(self, serve: Callable[[], None]) -> None:
        self._due.discard(serve)
        if self._ended.done():
            return
        try:
            serve()
        except Exception as error:
            self.end(error)
        except KeyboardInterrupt:
            self.end()
            raise
