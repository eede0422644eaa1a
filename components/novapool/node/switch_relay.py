"""Carries Nova's connections to a socket that only root may open, for as long as Nova runs.

Arguments: the descriptor that listens, the endpoint to dial, and Nova's process id.
"""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading

from .ovsdb import dial


def main(descriptor: str, endpoint: str, parent: str) -> None:
    listener = socket.socket(fileno=int(descriptor))
    listener.settimeout(0.5)
    while os.getppid() == int(parent):
        with contextlib.suppress(socket.timeout, ConnectionError):
            client, _ = listener.accept()
            threading.Thread(target=_serve, args=(client, endpoint), daemon=True).start()


def _serve(client: socket.socket, endpoint: str) -> None:
    """Dials anew for each client, so that Nova's reconnection finds a restarted ovsdb-server."""
    with contextlib.suppress(OSError), client, dial(endpoint) as server:
        server.settimeout(None)
        replies = threading.Thread(target=_copy, args=(server, client), daemon=True)
        replies.start()
        _copy(client, server)
        replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    main(*sys.argv[1:])
