"""Whether Nova would pick the destination at all: its service, zone and cell."""

from collections.abc import Iterator

from novapool.plan.migration.aspect import aspect
from novapool.plan.migration.kinds import HostKind
from novapool.plan.migration.reasons import Reason, blocker, doubt


@aspect(lambda kind: kind.runs_compute, lambda kind: (kind.runs_compute, kind.starts))
def service(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    for role, kind in (("source", source), ("destination", destination)):
        if not kind.runs_compute:
            message = f"The {role} runs no nova-compute until its CPU, and so its zone, is known."
            yield blocker("service", message)
    if not destination.starts:
        yield blocker("service", "nova-compute would not start on the destination.")


@aspect(lambda kind: (kind.zone, kind.runs_compute))
def zone(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if source.zone != destination.zone and source.runs_compute and destination.runs_compute:
        yield blocker(
            "zone",
            f"The source is in {_zone(source)} and the destination in {_zone(destination)}. "
            "Nova keeps a guest in the zone that it was booted into, if it asked for one.",
        )


@aspect(lambda kind: kind.cell)
def cell(source: HostKind, destination: HostKind) -> Iterator[Reason]:
    if source.cell == destination.cell:
        return
    if source.cell and destination.cell:
        yield blocker(
            "cell",
            f"The source is in cell {source.cell} and the destination in {destination.cell}. "
            "Nova never live-migrates across cells.",
        )
    else:
        yield doubt(
            "cell",
            f"One host is in cell {source.cell or destination.cell} and the other's pool names no "
            "cell; `nova-manage cell_v2 list_hosts` shows it.",
        )


def _zone(kind: HostKind) -> str:
    return f"zone {kind.zone}" if kind.zone else "the default zone"
