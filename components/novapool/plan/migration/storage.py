"""Whether a guest's disks survive the move.

Nova compares little here. It counts any two `rbd` hosts as sharing their disks, copies only local
disks, never converts one, and later looks for each disk where the new host's settings say it is.
"""

from collections.abc import Iterator

from novapool.plan.migration.aspect import aspect
from novapool.plan.migration.kinds import HostKind, Storage
from novapool.plan.migration.reasons import Reason, blocker, note

_EXCEPT = "Guests that have only volumes are not affected."


@aspect(lambda kind: kind.storage)
def disks(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if fault := _fault(source.storage, destination.storage):
        yield blocker("storage", f"{fault}. {_EXCEPT}")
    if lacking := source.storage.volumes - destination.storage.volumes:
        yield note(
            "storage",
            f"The destination is not set up for volumes on {' or '.join(sorted(lacking))}, so "
            "guests with such a volume cannot move.",
        )


def _fault(ours: Storage, theirs: Storage) -> str | None:
    if ours.backend == "lvm":
        return "Guests' disks are on LVM, and Nova creates no logical volumes on a destination"
    differ = f"The source keeps disks on {ours} and the destination on {theirs}"
    if ours.backend != theirs.backend:
        return (
            f"{differ}. Nova converts no disk, so the move fails or the guest's next hard "
            "reboot does"
        )
    if (ours.fsid, ours.pool) != (theirs.fsid, theirs.pool):
        return (
            f"{differ}. Nova takes any two Ceph hosts to share their disks and copies nothing, "
            "so the move fails or the guest loses its disk at its next hard reboot"
        )
    if ours.secret and ours.secret not in theirs.secrets:
        return f"Guests' disks use the libvirt secret {ours.secret}, which the destination lacks"
    return None
