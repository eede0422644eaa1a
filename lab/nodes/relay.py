"""`python -m lab.nodes.relay PORTS_JSON` holds the hub's network namespace, and is its only door.

Each of OpenStack's ports answers on loopback on both sides of it, and at the hub's address for the
nodes. Through it Nova reaches the message bus, and the API server and the tests reach the nodes.
It runs in the lab's directory.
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
CONNECTED = b"HTTP/1.1 200 OK\r\n\r\n"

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

    def to_hub(port: int, _client: socket.socket) -> socket.socket:
        return socket.create_connection(("127.0.0.1", port))

    _serve(socket.create_server((SERVICE_ADDRESS, 443)), partial(to_loopback, ports["kubernetes"]))
    for port in (ports[name] for name in ("keystone", "placement", "glance", "nova")):
        for address in (HUB, "127.0.0.1"):
            _serve(socket.create_server((address, port)), partial(to_loopback, port))
    for port in (ports[name] for name in ("neutron", "cinder")):
        door = outside.submit(socket.create_server, ("127.0.0.1", port)).result()
        for listener in (door, socket.create_server((HUB, port))):
            _serve(listener, partial(to_hub, port))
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
    client.sendall(CONNECTED)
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
