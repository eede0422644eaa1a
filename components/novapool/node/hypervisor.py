"""Checks that libvirt listens on this node, and that KVM is there if the pool uses it."""

from __future__ import annotations

import ipaddress
import struct
from collections.abc import Iterator
from pathlib import Path

from . import layout
from .pod import Failure, NotYet, Pod

_LISTENING = b"00010000"
_TCP_LISTENING = "0A"
# Of both transports: a libvirt pod keeps the one that it started with.
_PORTS = (16509, 16514)


def run(pod: Pod, kvm: bool, seconds: float) -> None:
    def look() -> None:
        # In this order, as a libvirtd that moves to the address closes its socket for a moment.
        _look_for_port(pod)
        _look_for_listener(pod)

    pod.retry(look, seconds)
    if kvm and not pod.path("/dev/kvm").exists():
        raise Failure(
            "this node has no /dev/kvm; enable virtualisation in its firmware, "
            "or set `virt_type: qemu`"
        )


def _look_for_listener(pod: Pod) -> None:
    """Without connecting: libvirtd logs an error for each client that says nothing."""
    path = bytes(pod.path(layout.LIBVIRT_SOCKET))
    for line in Path("/proc/net/unix").read_bytes().splitlines():
        fields = line.split(maxsplit=7)
        if fields[3:4] == [_LISTENING] and fields[-1] in (path, b"/var" + path):
            return
    raise NotYet(f"nothing listens on {layout.LIBVIRT_SOCKET}; see this node's libvirt pod")


def _look_for_port(pod: Pod) -> None:
    address = ipaddress.ip_address(pod.path(layout.ADDRESS).read_text())
    if not any(each == address or each.is_unspecified for each in _listened_on(pod)):
        raise NotYet(
            f"libvirtd does not listen on the migration address {address}; "
            "see this node's libvirt pod"
        )


def _listened_on(pod: Pod) -> Iterator[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    for table in pod.path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, local, _, state, *_ = line.split()
            host, port = local.split(":")
            if state == _TCP_LISTENING and int(port, 16) in _PORTS:
                # The kernel prints each 32 bits as a number in the machine's byte order.
                words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
                yield ipaddress.ip_address(b"".join(struct.pack("=I", word) for word in words))
