"""What a schedule copies, and about how long it takes."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from novapool.fleet.backends import Disks
from novapool.plan import Plan
from novapool.schedule.model import Schedule
from novapool.snapshot.occupancy import Occupancy

# For the checks before a migration and the clean-up after it.
_SECONDS_PER_MOVE = 15


@dataclass(frozen=True)
class Pace:
    gigabits: float = 5
    """Per second, out of one host."""
    host_minutes: float = 0
    """From when a host is empty until it takes guests again."""


class Forecast(NamedTuple):
    gib: list[float]
    seconds: list[float]
    """Both by wave."""
    moved_again: int


def forecast(plan: Plan, occupancy: Occupancy, schedule: Schedule, pace: Pace) -> Forecast:
    """It counts each guest's memory once, and its local disks as if they were full."""
    sizes, times = [], []
    for wave in schedule.waves:
        gib, moves = Counter[str](), Counter(move.source for move in wave.moves)
        local = {host for host in moves if not disks_of(plan, occupancy, host).backend.is_shared}
        for move in wave.moves:
            amounts = occupancy.servers[move.server].resources
            disk = amounts.get("DISK_GB", 0) if move.source in local else 0
            gib[move.source] += amounts.get("MEMORY_MB", 0) / 1024 + disk  # type: ignore[assignment]
        seconds = (
            gib[host] * 8 * 2**30 / (pace.gigabits * 1e9)
            + number * _SECONDS_PER_MOVE / migrations_at_once(plan, pool_of(plan, occupancy, host))
            for host, number in moves.items()
        )
        sizes.append(float(sum(gib.values())))
        times.append(max(seconds, default=0) + 60 * pace.host_minutes)
    moves_made = schedule.moves
    return Forecast(sizes, times, len(moves_made) - len({move.server for move in moves_made}))


def pool_of(plan: Plan, occupancy: Occupancy, host: str) -> str:
    running = occupancy.hosts[host].running
    return running.pool if running else plan.hosts[host].pool


def disks_of(plan: Plan, occupancy: Occupancy, host: str) -> Disks:
    running, pool = occupancy.hosts[host].running, plan.pools.get(pool_of(plan, occupancy, host))
    deployed = running.storage if running else None
    return Disks.of(deployed or (pool.settings.images.identity if pool else ""))


def migrations_at_once(plan: Plan, pool: str) -> int:
    """Out of one host. Nova would queue any more, and takes 0 for no limit."""
    limit = plan.pools[pool].settings.live_migration.concurrent if pool in plan.pools else None
    return 1 if limit is None else limit or 4
