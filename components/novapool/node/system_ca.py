"""Puts the image's CA bundle at one path, whichever distribution the image is built on."""

from __future__ import annotations

from . import layout
from .pod import Failure, Pod

_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


def run(pod: Pod) -> None:
    for bundle in map(pod.path, _BUNDLES):
        if bundle.exists():
            pod.write(layout.SYSTEM_CA, bundle.read_text(encoding="utf-8"))
            return
    raise Failure("the image has no CA bundle; set control_plane.ca_config_map")
