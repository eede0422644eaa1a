"""The verdict on one path, with all its reasons."""

from collections.abc import Iterable

from novapool.cpu import GuestCpu
from novapool.plan.migration import (
    certificates,
    features,
    hazards,
    placement,
    processors,
    storage,
    versions,
)
from novapool.plan.migration.kinds import HostKind, kind_of
from novapool.plan.migration.reasons import Migration
from novapool.plan.model import Plan

# `Paths` skips a pair once it is blocked, so cheap tests and root causes come first.
DECIDING = (
    placement.service,
    placement.zone,
    placement.cell,
    storage.disks,
    certificates.trust,
    features.obstacles,
    versions.qemu,
    versions.machine_type,
    versions.accelerator,
    processors.libvirt,
    versions.patch_level,
    processors.precheck,
)
HAZARDS = (hazards.known, hazards.kernel_skew)


def judge(
    source: HostKind, destination: HostKind, guests: Iterable[GuestCpu] | None = None
) -> Migration:
    """Whether every guest that was started on `source` can live-migrate to `destination`.

    The kinds may come from different plans. `guests` replaces the source's guest CPUs; messages
    call all but the first of them earlier settings.
    """
    if guests is not None:
        source = source._replace(guests=tuple(guests))
    reasons = [reason for each in DECIDING for reason in each.test(source, destination)]
    if not destination.starts and any(each.kind == "cpu" and each.missing for each in reasons):
        # The flags that the guest would miss say more than the failed start does.
        reasons = [each for each in reasons if each.kind != "service"]
    result = Migration.of(reasons)
    if result.blockers:
        return Migration(result.blockers, result.unknowns)
    reasons += (reason for each in HAZARDS for reason in each.test(source, destination))
    return Migration.of(reasons)


def migration(plan: Plan, source: str, destination: str) -> Migration:
    """The verdict between two hosts of a plan. Raises KeyError for a name that it lacks."""
    return judge(kind_of(plan, source), kind_of(plan, destination))
