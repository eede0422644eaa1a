"""`python -m lab.nodes.relay PORTS_JSON` holds the hub's network namespace, and is its only door.

The nodes reach the control plane's ports on loopback through it, Nova reaches the message bus,
and the API server reaches the kubelets. It runs in the lab's directory.
"""

import ctypes
import json
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from lab.cluster.credentials import SERVICE_ADDRESS
from lab.nodes.addresses import BUS_PORT, HUB, NETWORKS

TUNNEL = "hub.sock"
BUS_PORT_FILE = "bus-port"

_CLONE_NEWNET = 0x40000000
Dial = Callable[[socket.socket], socket.socket]


def main() -> None:
    ports: dict[str, int] = json.loads(sys.argv[1])
    # A socket belongs to the namespace of the thread that makes it, and this thread stays outside.
    outside = ThreadPoolExecutor(1)
    bus = outside.submit(socket.create_server, ("127.0.0.1", 0)).result()
    _enter_new_network()

    def to_loopback(port: int, _client: socket.socket) -> socket.socket:
        return outside.submit(socket.create_connection, ("127.0.0.1", port)).result()

    _serve(socket.create_server((SERVICE_ADDRESS, 443)), partial(to_loopback, ports["kubernetes"]))
    for service in ("keystone", "placement", "glance", "neutron", "nova"):
        _serve(socket.create_server((HUB, ports[service])), partial(to_loopback, ports[service]))
    _serve(socket.create_server(TUNNEL, family=socket.AF_UNIX), _http_connect)
    _serve(bus, lambda _client: socket.create_connection((HUB, BUS_PORT)))
    Path(BUS_PORT_FILE).write_text(f"{bus.getsockname()[1]}\n")
    threading.Event().wait()


def _enter_new_network() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    steps = [
        "link set lo up",
        *(f"link add br-{interface} up type bridge" for interface in NETWORKS),
        *(f"address add {prefix}.1/24 dev br-{name}" for name, prefix in NETWORKS.items()),
        f"address add {SERVICE_ADDRESS}/32 dev br-eth0",
    ]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(steps), text=True, check=True)


def _http_connect(client: socket.socket) -> socket.socket:
    """The API server's egress protocol: a CONNECT request, then the stream."""
    with client.makefile("rb", buffering=0) as request:
        host, _, port = request.readline().split()[1].decode().rpartition(":")
        while request.readline().strip():
            pass
    server = socket.create_connection((host, int(port)))
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    return server


def _serve(listener: socket.socket, dial: Dial) -> None:
    def accept() -> None:
        while True:
            threading.Thread(target=_join, args=(listener.accept()[0], dial)).start()

    threading.Thread(target=accept).start()


def _join(client: socket.socket, dial: Dial) -> None:
    with suppress(OSError), client, dial(client) as server:
        answers = threading.Thread(target=_copy, args=(server, client))
        answers.start()
        _copy(client, server)
        answers.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        if target.family == socket.AF_INET:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main()
