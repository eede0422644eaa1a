"""ssh's ProxyCommand: connects, learns the host's key under its certificate, and hands over.

Arguments: the host, the port, and the prefix of every path.
"""

from __future__ import annotations

import socket
import sys
from pathlib import Path

from . import layout
from .pod import Pod, say
from .ssh_keys import EXCHANGE_SECONDS, exchange
from .tls import Identity


def main(host: str, port: str, root: str) -> int:
    pod = Pod(Path(root))
    try:
        context = Identity.installed(pod).context(server=False)
    except OSError as error:
        say(f"no ssh to {host}: this node has no usable certificate in {layout.PKI}: {error}")
        return 1
    try:
        connection = socket.create_connection((host, int(port)), EXCHANGE_SECONDS)
        key, plain = exchange(pod, context.wrap_socket(connection, server_hostname=host))
    except OSError as error:
        say(f"no ssh to {host}, port {port}: {error}; see the container ssh on that host")
        return 1
    pod.write(f"{layout.KNOWN_HOSTS}/{host}", f"{host} {key}\n")
    socket.send_fds(socket.socket(fileno=sys.stdout.fileno()), [b"\0"], [plain.fileno()])
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
