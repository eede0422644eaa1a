"""Whether running guests can live-migrate, per direction, between kinds of host."""

from novapool.plan.migration.kinds import HostKind, kind_of
from novapool.plan.migration.paths import Paths
from novapool.plan.migration.reasons import Reason
from novapool.plan.migration.verdicts import Migration, judge, migration

__all__ = ["HostKind", "Migration", "Paths", "Reason", "judge", "kind_of", "migration"]
