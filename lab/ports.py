"""The loopback ports of one lab."""

import random
import socket
from dataclasses import dataclass, fields
from typing import Self

from lab.errors import LabError

# Below Linux's ephemeral range, so that no outgoing connection takes a paused service's port.
_FIRST, _LAST = 10_000, 32_000


@dataclass(frozen=True)
class Ports:
    etcd: int
    etcd_peer: int
    kubernetes: int
    keystone: int
    placement: int
    glance: int
    neutron: int
    cinder: int
    nova: int
    nova_control: int

    @classmethod
    def free(cls) -> Self:
        """A block in which nothing listens. Blocks are aligned, so two labs never interleave."""
        size = len(fields(cls))
        for start in random.SystemRandom().sample(range(_FIRST, _LAST, size), 100):
            block = range(start, start + size)
            if all(_is_free(port) for port in block):
                return cls(*block)
        raise LabError(f"Found no {size} free loopback ports between {_FIRST} and {_LAST}.")


def url(port: int, path: str = "") -> str:
    return f"http://127.0.0.1:{port}{path}"


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
