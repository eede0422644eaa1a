"""Secrets that can be recognised wherever they turn up."""

import base64
import urllib.parse

from tests.fleets import host

SECRETS = {
    "message_bus_password": "BusMarker$a'b\"c#d",
    "keystone_password": "KeystoneMarker$name'x\"y #z",
    "ceph_key": "AQCephMarkerAAAAAAAAAAAAAAAAAAAAAAAAAA==",
}
MARKERS = ["BusMarker", "KeystoneMarker", "CephMarker", "RotatedMarker"]
ROTATED = "AQRotatedMarkerAAAAAAAAAAAAAAAAAAAAAAA=="
_CEPH = {"fsid": "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11", "monitors": ["192.0.2.10"]}
# Only the second host needs the Ceph key.
HOSTS = {"sec-1": host(), "sec-2": host(disks="ceph")}
POOLS = {"rbd": {"match": {"disks": "ceph"}, "images": {"backend": "ceph", "ceph": _CEPH}}}


def spellings(marker):
    """The text, and what base64 makes of it at spelling offset."""
    shifted = (base64.b64encode(b"x" * n + marker.encode()).decode() for n in range(3))
    return [marker, urllib.parse.quote(marker), *(spelling[4:-4] for spelling in shifted)]


def leaks(text, markers):
    return [marker for marker in markers if any(spelling in text for spelling in spellings(marker))]
