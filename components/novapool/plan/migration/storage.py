"""Whether a guest's disks survive the move."""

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
    if fault := ours.disks.backend.migration_fault(ours.disks, theirs.disks):
        return fault
    if ours.secret and ours.secret not in theirs.secrets:
        return f"Guests' disks use the libvirt secret {ours.secret}, which the destination lacks"
    return None
