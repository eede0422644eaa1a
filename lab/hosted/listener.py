"""A WSGI application on a loopback port that can be closed and opened again."""

import threading
from wsgiref.types import WSGIApplication

from cheroot import wsgi


class Listener:
    def __init__(self, port: int, application: WSGIApplication, threads: int = 16) -> None:
        self._port = port
        self._application = application
        self._threads = threads
        self._server: wsgi.Server | None = None

    def open(self) -> None:
        if self._server is None:
            server = wsgi.Server(
                ("127.0.0.1", self._port),
                self._application,
                numthreads=self._threads,
                request_queue_size=256,
                # Outlasts a client's idle connection, which would otherwise break on reuse.
                timeout=600,
            )
            server.prepare()
            threading.Thread(target=server.serve, daemon=True).start()
            self._server = server

    def close(self) -> None:
        if self._server is not None:
            self._server.stop()
            self._server = None
