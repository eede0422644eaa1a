"""What the nodes send to each other, as seen on the lab's own bridges.

As a program it runs in the hub, until its input ends. Argument: a text to look for.
"""

import json
import re
import select
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from lab.environment import CHECKOUT
from lab.nodes.addresses import NETWORKS, NODES, address, port

_ALL_PROTOCOLS = 3
_SO_RCVBUFFORCE = 33
_CLIENT_HELLO = re.compile(rb"\x16\x03[\x01-\x04]..\x01", re.DOTALL)
_ADDRESSES = {address(node, each) for node in NODES for each in NETWORKS}


@contextmanager
def connections(lab, text):
    """Yields a list that ends up holding each TCP connection that one node opened to the other."""
    command = [*lab.hub.enter(), sys.executable, "-m", __name__, text]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=CHECKOUT, text=True, **pipes) as tap:
        assert tap.stdout.readline() == "listening\n"
        found = []
        yield found
        found += [SimpleNamespace(**each) for each in json.loads(tap.communicate()[0])]


def _record(frame, interface, text, seen):
    if frame[12:14] != b"\x08\x00" or frame[23] != socket.IPPROTO_TCP:
        return
    source, target = socket.inet_ntoa(frame[26:30]), socket.inet_ntoa(frame[30:34])
    segment = frame[14 + (frame[14] & 15) * 4 :]
    source_port, target_port = struct.unpack_from("!HH", segment)
    key, payload = (source, source_port, target, target_port), segment[(segment[12] >> 4) * 4 :]
    opens = segment[13] & 0x12 == 0x02
    if opens and target in _ADDRESSES and source in _ADDRESSES:
        seen[key] = {"interface": interface, "target": target, "port": target_port}
        seen[key] |= {"size": 0, "tls": False, "shows_text": False}
    elif connection := seen.get(key):
        # NBD says a few words before it starts TLS.
        connection["tls"] |= connection["size"] < 64 and bool(_CLIENT_HELLO.match(payload))
        connection["shows_text"] |= text in payload
        connection["size"] += len(payload)


def _listen(text):
    interfaces = {port(node, each): each for node in NODES for each in NETWORKS}
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ALL_PROTOCOLS))
    tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 29)
    print("listening", flush=True)
    seen = {}
    while tap in select.select([tap, sys.stdin], [], [])[0]:
        frame, (device, _, direction, *_) = tap.recvfrom(1 << 17)
        if device in interfaces and direction != socket.PACKET_OUTGOING:
            _record(frame, interfaces[device], text, seen)
    print(json.dumps(list(seen.values())))


if __name__ == "__main__":
    _listen(sys.argv[1].encode())
