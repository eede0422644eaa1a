"""Lists the node's IP addresses. It asks the kernel, because an image may lack `ip`."""

from __future__ import annotations

import ipaddress
import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

_HEADER = struct.Struct("=IHHII")
_ADDRESS = struct.Struct("=BBBBI")
_ATTRIBUTE = struct.Struct("=HH")
_NLMSG_ERROR, _NLMSG_DONE, _RTM_GETADDR = 2, 3, 22
_DUMP_REQUEST = 0x301
_IFA_ADDRESS, _IFA_LOCAL, _IFA_LABEL = 1, 2, 3
_TEMPORARY, _DUPLICATE, _DEPRECATED, _TENTATIVE = 0x01, 0x08, 0x20, 0x40
_SCOPE_LINK = 253


class Address(NamedTuple):
    interface: str
    """For an IPv4 address with a label, such as `eth0:1`, that label."""
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    unfit: str
    """Why other hosts cannot rely on this address, or nothing."""


def addresses() -> list[Address]:
    names = dict(socket.if_nameindex())
    found = []
    for message in _dump():
        family, _, flags, scope, index = _ADDRESS.unpack_from(message)
        if family not in (socket.AF_INET, socket.AF_INET6):
            continue
        values = dict(_attributes(message[_ADDRESS.size :]))
        # On a point-to-point link IFA_ADDRESS is the peer's.
        ip = ipaddress.ip_address(values.get(_IFA_LOCAL) or values[_IFA_ADDRESS])
        label = os.fsdecode(values.get(_IFA_LABEL, b"").rstrip(b"\0"))
        reasons = {
            "loopback": ip.is_loopback,
            "link-local": ip.is_link_local or scope >= _SCOPE_LINK,
            "duplicate": flags & _DUPLICATE,
            "tentative": flags & _TENTATIVE,
            "deprecated": flags & _DEPRECATED,
            # For IPv4 the same bit means "secondary".
            "temporary": ip.version == 6 and flags & _TEMPORARY,
        }
        unfit = next((reason for reason, holds in reasons.items() if holds), "")
        found.append(Address(label or names.get(index, ""), ip, unfit))
    return found


def _dump() -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        header = _HEADER.pack(_HEADER.size + _ADDRESS.size, _RTM_GETADDR, _DUMP_REQUEST, 1, 0)
        kernel.send(header + bytes(_ADDRESS.size))
        while True:
            data = kernel.recv(1 << 16)
            while data:
                length, kind = _HEADER.unpack_from(data)[:2]
                if kind == _NLMSG_DONE:
                    return
                if kind == _NLMSG_ERROR:
                    code = -struct.unpack_from("=i", data, _HEADER.size)[0]
                    raise OSError(code, f"cannot list addresses: {os.strerror(code)}")
                yield data[_HEADER.size : length]
                data = data[_aligned(length) :]


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    while data:
        length, kind = _ATTRIBUTE.unpack_from(data)
        yield kind, data[_ATTRIBUTE.size : length]
        data = data[_aligned(length) :]


def _aligned(length: int) -> int:
    return (length + 3) & ~3
