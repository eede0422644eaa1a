"""Whether the two hosts' QEMUs trust each other."""

from collections.abc import Iterator

from novapool.plan.migration.aspect import aspect
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason, blocker


@aspect(lambda kind: kind.own_qemu_ca)
def trust(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if source.own_qemu_ca != destination.own_qemu_ca:
        ours, theirs = (
            ("source", "destination") if source.own_qemu_ca else ("destination", "source")
        )
        yield blocker(
            "qemu-certificate",
            f"QEMU on the {ours} trusts only the fleet's CA for guests, and on the {theirs} it has "
            "the node's certificate. With `libvirt.qemu_certificate: node` both use the node's.",
        )
