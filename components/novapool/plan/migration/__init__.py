"""Whether running guests can live-migrate, per direction, between kinds of host."""

from novapool.plan.migration.drains import Stuck, stuck_hosts
from novapool.plan.migration.kinds import HostKind, Storage, host_kinds, kind_of
from novapool.plan.migration.paths import Paths, fleet_paths
from novapool.plan.migration.reasons import Migration, Reason
from novapool.plan.migration.verdicts import judge, migration

__all__ = [
    "HostKind",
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
