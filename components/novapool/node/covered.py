"""The probe that libvirtd serves a certificate that is valid for the node's migration address."""

from __future__ import annotations

from . import layout
from .pod import Failure, Pod
from .tls import Identity


def run(pod: Pod) -> None:
    address = pod.path(layout.ADDRESS).read_text()
    fault = Identity.installed(pod).fault(address)
    if fault or pod.path(layout.UNLOADED).exists():
        raise Failure(
            f"this node's certificate is of no use for migrating over {address}: "
            f"{fault or 'libvirtd has not loaded it'}; "
            "see the container watch-certificate of this node's libvirt pod"
        )
