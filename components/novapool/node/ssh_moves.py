"""Decides whether a guest may cold-migrate or resize between two hosts' backends.

Before it powers a guest off, Nova runs `touch` in the guest's folder on the destination, and
unless it then sees that file, `mkdir -p`. It ignores a failure of the first and gives up at one of
the second. So with both refused the guest runs on, even where the hosts share their folders.
"""

from __future__ import annotations

import re

from . import disks
from .pod import Failure, Pod

_OPENING = re.compile(
    r"(?:^| )(?:touch|mkdir -p) \S*/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)


def opened_by(command: str) -> str | None:
    """The guest whose move this command begins."""
    found = _OPENING.search(command)
    return found[1] if found else None


def vet(pod: Pod, guest: str, ours: str, theirs: str | None) -> None:
    """`theirs` is None where the destination's pod is too old to say."""
    if theirs is None:
        raise Failure("its nova-compute pod does not say where it keeps disks; replace that pod")
    lvm = ours.startswith("lvm:")
    if ours == theirs and not lvm:
        return
    held = disks.of_guests(pod).get(guest)
    if held is None:
        raise Failure(f"libvirt does not know guest {guest}, so its disks cannot be checked")
    # Nova copies no logical volume, and fails on any. Between raw and qcow2 it converts too late
    # to grow a disk one way, and leaves backing files behind the other way.
    if lvm and held:
        raise Failure(f"guest {guest} has disks in {ours}, which Nova cannot move")
    if any(disk.holds_data for disk in held):
        raise Failure(
            f"guest {guest} has disks in {ours}, and that host keeps them in {theirs}, so it would "
            "lose them; move it to a host with the same `images`"
        )
