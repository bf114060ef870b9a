"""The live page's server. It answers GET on two paths from its own threads, and changes nothing."""

import ipaddress
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urlsplit

from rootmesh.control.conductor import Watch
from rootmesh.errors import InputError
from rootmesh.report import asset
from rootmesh.report.live_view import LiveView
from rootmesh.text import say

_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'"
)
_MOST_CONNECTIONS = 32


@contextmanager
def serving(address: str) -> Iterator[Watch]:
    """Serve the page at "PORT" on loopback, or at "HOST:PORT". Port 0 picks a free one."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--live takes PORT or HOST:PORT, such as 8600, not {address!r}.")
    host, view = host.strip("[]") or "127.0.0.1", LiveView()
    try:
        server = _Server(host, int(port), view)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot serve the live page on {host}, port {port}: {cause}. "
            "Choose another with --live, where port 0 picks a free one."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        ending = "failed"
        try:
            say(f"Live page: {server.url}")
            yield view.watch
            ending = "ended"
        finally:
            view.end(ending)
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, view: LiveView) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        bound, port = self.socket.getsockname()[:2]
        self.view, self._host = view, host.lower()
        shown = "localhost" if ipaddress.ip_address(bound).is_unspecified else host
        self.url = f"http://[{shown}]:{port}/" if ":" in shown else f"http://{shown}:{port}/"
        style, script = asset("page.css"), asset("live.js")
        self.page = asset("live.html").replace("/*style*/", style).replace("/*script*/", script)
        # Idle connections must not use up the descriptors that the coordinator needs.
        self._connections = threading.Semaphore(_MOST_CONNECTIONS)

    def answers_to(self, host_header: str) -> bool:
        """Against DNS rebinding, accept only an IP address or one of this machine's names."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            if name not in (self._host, "localhost", socket.gethostname().lower()):
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(OSError):  # A browser may leave at any time.
                super().finish_request(request, client_address)
        finally:
            self._connections.release()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not self.server.answers_to(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open this page by its IP address")
        elif path == "/":
            self._send("text/html", self.server.page.encode())
        elif path == "/state.json":
            with self.server.view.reading(query == "polling") as state:
                self._send("application/json", state)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each poll would bury the coordinator's own."""
