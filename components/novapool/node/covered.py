"""The probe that libvirtd's and QEMU's certificates are valid for the migration address."""

from __future__ import annotations

from . import layout
from .pod import Failure, Pod
from .tls import Identity


def run(pod: Pod) -> None:
    address = pod.path(layout.ADDRESS).read_text()
    fault = Identity.installed(pod).fault(address)
    if fault or pod.path(layout.UNLOADED).exists():
        raise _failure("this node's", address, fault or "libvirtd has not loaded it")
    # Beside a libvirt pod that keeps no such folder, QEMU uses the node's certificate.
    if pod.path(layout.QEMU_PKI).exists() and (
        fault := Identity.installed(pod, layout.QEMU_PKI).fault(address)
    ):
        raise _failure("QEMU's", address, fault)


def _failure(whose: str, address: str, fault: str) -> Failure:
    return Failure(
        f"{whose} certificate is of no use for migrating over {address}: {fault}; "
        "see the container watch-certificate of this node's libvirt pod"
    )
