"""Checks that libvirt listens on this node, and that KVM is there if the pool uses it."""

from __future__ import annotations

import socket

from . import layout
from .pod import Failure, NotYet, Pod


def run(pod: Pod, kvm: bool, seconds: float) -> None:
    def connect() -> None:
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(5)
            try:
                client.connect(str(pod.path(layout.LIBVIRT_SOCKET)))
            except OSError:
                raise NotYet(
                    f"nothing listens on {layout.LIBVIRT_SOCKET}; see this node's libvirt pod"
                ) from None

    pod.retry(connect, seconds)
    if kvm and not pod.path("/dev/kvm").exists():
        raise Failure(
            "this node has no /dev/kvm; enable virtualisation in its firmware, "
            "or set `virt_type: qemu`"
        )
