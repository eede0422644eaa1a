"""Whether running guests can live-migrate, per direction, between kinds of host."""

from novapool.plan.migration.aspects import Reason
from novapool.plan.migration.kinds import HostKind, Storage, host_kinds, kind_of
from novapool.plan.migration.paths import HostPaths, Paths, Stuck, fleet_paths, stuck_hosts
from novapool.plan.migration.verdicts import Migration, judge, migration

__all__ = [
    "HostKind",
    "HostPaths",
    "Migration",
    "Paths",
    "Reason",
    "Storage",
    "Stuck",
    "fleet_paths",
    "host_kinds",
    "judge",
    "kind_of",
    "migration",
    "stuck_hosts",
]
