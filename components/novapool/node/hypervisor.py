"""Checks that libvirt listens on this node, and that KVM is there if the pool uses it."""

from __future__ import annotations

from pathlib import Path

from . import layout
from .pod import Failure, NotYet, Pod

_LISTENING = b"00010000"


def run(pod: Pod, kvm: bool, seconds: float) -> None:
    pod.retry(lambda: _look_for_listener(pod), seconds)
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
