"""Keeps Nova from starting over guests whose disks are in another backend than the pool's.

Nova would look for them in its own at their next hard reboot, and make new ones from the image.
"""

from __future__ import annotations

import re
import socket

from . import ceph_pool, disks, layout
from .disks import Disk
from .pod import Failure, Pod, say

# The fleet file's entry is removed once it has been deployed, so the node remembers the guests.
_ACCEPTED = f"{layout.STATE}/novapool-accepted-disks"


def run(pod: Pod, identity: str, formats: list[str], ceph: dict[str, str] | None) -> None:
    """`formats` are those of the backend's files; `ceph` has the arguments of `ceph_pool`."""
    guests = pod.retry(lambda: disks.of_guests(pod), 120)
    own = [disk for each in guests.values() for disk in each if disk.holds_data]
    strays = [disk for disk in own if not _fits(pod, disk, identity, formats)]
    if ceph:
        strays += _of_another_cluster(pod, [disk for disk in own if disk not in strays], ceph)
    record, noted = pod.path(_ACCEPTED), pod.path(layout.ACKNOWLEDGED)
    earlier = set(record.read_text().splitlines()) if record.exists() else set()
    accepted = set(earlier)
    acknowledged = noted.read_text().split() if noted.exists() else []
    refused: dict[str, set[str]] = {}
    for disk in strays:
        entry = f"{disk.guest} {identity}"
        if entry in accepted or any(_is_in(disk, old) for old in acknowledged):
            say(f"acknowledged: {disk.name} of guest {disk.guest} is not in {identity}")
            accepted.add(entry)
        else:
            refused.setdefault(_spelt(disk), set()).add(disk.guest)
    if refused:
        raise Failure(_refusal(refused, identity))
    if accepted != earlier:
        pod.write(_ACCEPTED, "".join(f"{entry}\n" for entry in sorted(accepted)))


def _fits(pod: Pod, disk: Disk, identity: str, formats: list[str]) -> bool:
    if disk.kind in formats:
        return _is_novas_folder(pod, disk.place)
    return ":" in identity and _is_in(disk, identity)


def _is_novas_folder(pod: Pod, place: str) -> bool:
    """Under any name: a link, or another mount of it."""
    folder = pod.path(place)
    return place == layout.INSTANCES or (
        folder.exists() and folder.samefile(pod.path(layout.INSTANCES))
    )


def _is_in(disk: Disk, identity: str) -> bool:
    """As far as a domain tells: it does not name its Ceph cluster."""
    kind, _, place = identity.partition(":")
    return kind == disk.kind and (not place or disk.place in ("", place.rpartition("/")[2]))


def _of_another_cluster(pod: Pod, own: list[Disk], ceph: dict[str, str]) -> list[Disk]:
    """Monitors are replaced, and deleted guests leave domains, so neither sign is enough alone."""
    known = {address for each in ceph["monitors"].split(",") for address in _addresses(each)}
    doubtful = [disk for disk in own if known.isdisjoint(disk.monitors)]
    names = [disk.name for disk in doubtful]
    missing = ceph_pool.lacking(pod, ceph["conf"], ceph["user"], ceph["pool"], names)
    return [disk for disk in doubtful if disk.name in missing]


def _addresses(monitor: str) -> set[str]:
    """Nova gives libvirt the monitors as the cluster spells them, which is never by name."""
    host = re.sub(r"^v[12]:|:[0-9]+$", "", monitor).strip("[]")
    try:
        return {host, *(str(found[4][0]) for found in socket.getaddrinfo(host, None))}
    except (OSError, UnicodeError):
        return {host}


def _spelt(disk: Disk) -> str:
    if disk.kind == "ceph":
        return f"ceph:FSID/{disk.place}"
    if disk.kind == "lvm":
        return f"lvm:{disk.place or 'GROUP'}"
    return disk.kind if disk.place == layout.INSTANCES else f"{disk.kind} in {disk.place}"


def _refusal(refused: dict[str, set[str]], identity: str) -> str:
    places = [f"{old} ({disks.name_some(guests)})" for old, guests in sorted(refused.items())]
    old, _, folder = min(refused).partition(" in ")
    remedy = "Set the pool's `images` to match"
    if folder:
        remedy = (
            f"On the node, bind-mount {folder} on {layout.INSTANCES}, and add {folder} to "
            "`pod.mounts` and `libvirt.pod.mounts` with `read_only: false`"
        )
    return (
        f"this pool keeps disks in {identity}, but guests of this host have theirs in "
        f"{' and '.join(places)}, and would lose them at their next hard reboot. {remedy}. If "
        "they have all been evacuated or deleted, or may lose their disks, add to `acknowledge`: "
        f'{{change: backend, hosts: [THIS_HOST], old: "{old}", new: "{identity}", reason: ...}}, '
        "run `pulumi up` and delete this pod"
    )
