"""The exporter's HTTP server. It drops idle and slow clients, so that they cannot block a scrape."""

import socket
import sys
import time
from contextlib import suppress
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, make_wsgi_app

from gputui.store import log

MAX_CONNECTION_S = 20
MAX_CONNECTIONS = 24  # above this limit, the oldest connections are closed


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host: str, port: int, registry: CollectorRegistry) -> None:
        self.address_family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self._opened_at: dict[Any, float] = {}
        super().__init__((str(address[0]), port), _QuietHandler)
        self.set_app(make_wsgi_app(registry))

    def process_request(self, request: Any, client_address: Any) -> None:
        self._opened_at[request] = time.monotonic()
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._opened_at.pop(request, None)
        super().shutdown_request(request)

    def service_actions(self) -> None:
        connections = list(self._opened_at.items())
        for index, (connection, opened_at) in enumerate(connections):
            if len(connections) - index > MAX_CONNECTIONS or time.monotonic() - opened_at > MAX_CONNECTION_S:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exc_info()[1], OSError):  # an OSError here is caused by the client
            log.write("a scrape failed", error)
