"""The disks that Nova keeps for the guests that libvirt knows. Volumes are not among them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

from . import virt
from .pod import Pod

_NAME = r"disk(\.local|\.eph[0-9]+|\.swap|\.config)?"
_NAMED = 10


class Disk(NamedTuple):
    guest: str
    kind: str
    """`qcow2`, `raw`, `ceph` or `lvm`."""
    place: str
    """The folder of the guests' folders, the pool, or the volume group unless dm-crypt hides it."""
    name: str
    monitors: tuple[str, ...] = ()

    @property
    def holds_data(self) -> bool:
        """Nova makes swap and config drives anew."""
        return not re.search(r"\.(swap|config)", self.name)


def of_guests(pod: Pod) -> dict[str, list[Disk]]:
    """By UUID, whether the guest runs or not."""
    with virt.connect(pod, "cannot read the guests' disks from libvirt") as connection:
        domains = [ElementTree.fromstring(d.XMLDesc()) for d in connection.listAllDomains()]
    return {domain.findtext("uuid", ""): list(_of_domain(domain)) for domain in domains}


def name_some(guests: Collection[str]) -> str:
    more = f" and {len(guests) - _NAMED} more" if len(guests) > _NAMED else ""
    return ", ".join(sorted(guests)[:_NAMED]) + more


def _of_domain(domain: ElementTree.Element) -> Iterator[Disk]:
    guest = domain.findtext("uuid", "")
    for disk in domain.findall("devices/disk"):
        source, driver = disk.find("source"), disk.find("driver")
        if source is None:
            continue
        path = PurePosixPath(source.get("file") or source.get("dev") or source.get("name") or "")
        if source.get("file") and path.parent.name == guest and re.fullmatch(_NAME, path.name):
            kind = "raw" if driver is None else driver.get("type", "raw")
            yield Disk(guest, kind, str(path.parent.parent), path.name)
        elif not re.fullmatch(f"{guest}_{_NAME}(-dmcrypt)?", path.name):
            continue
        elif source.get("protocol") == "rbd":
            hosts = tuple(host.get("name", "") for host in source.findall("host"))
            yield Disk(guest, "ceph", str(path.parent), path.name, hosts)
        elif source.get("dev"):
            encrypted = path.name.endswith("-dmcrypt")
            yield Disk(guest, "lvm", "" if encrypted else path.parent.name, path.name)
