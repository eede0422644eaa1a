"""ssh's ProxyCommand: connects, learns the host's key under its certificate, and hands over.

Arguments: the host, the port, the prefix of every path, and where this host keeps disks.
NOVAPOOL_SSH holds the arguments of the ssh that runs it.
"""

from __future__ import annotations

import os
import socket
import sys
from pathlib import Path

from . import layout, ssh_keys, ssh_moves
from .pod import Failure, Pod, say
from .ssh_keys import EXCHANGE_SECONDS, exchange


def main(host: str, port: str, root: str, storage: str) -> int:
    pod = Pod(Path(root))
    try:
        context = ssh_keys.context(pod, server=False)
    except OSError as error:
        say(f"no ssh to {host}: this node has no usable certificate in {layout.PKI}: {error}")
        return 1
    try:
        connection = socket.create_connection((host, int(port)), EXCHANGE_SECONDS)
        peer = exchange(pod, context.wrap_socket(connection, server_hostname=host), storage)
    except OSError as error:
        say(f"no ssh to {host}, port {port}: {error}; see the container ssh on that host")
        return 1
    if guest := ssh_moves.opened_by(os.environ.get("NOVAPOOL_SSH", "")):
        try:
            ssh_moves.vet(pod, guest, storage, peer.storage)
        except Failure as reason:
            say(f"no cold migration or resize to {host}: {reason}")
            return 1
    pod.write(f"{layout.KNOWN_HOSTS}/{host}", f"{host} {peer.key}\n")
    socket.send_fds(socket.socket(fileno=sys.stdout.fileno()), [b"\0"], [peer.connection.fileno()])
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
