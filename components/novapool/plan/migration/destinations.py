"""Where one host's guests can go, grouped by cause."""

from collections import defaultdict
from typing import NamedTuple

from novapool.cpu.verdict import WORST_FIRST
from novapool.plan.migration.kinds import host_kinds, kind_of
from novapool.plan.migration.reasons import Migration, blocker
from novapool.plan.migration.verdicts import judge
from novapool.plan.model import Plan

_ELSEWHERE = Migration(
    (blocker("zone", "They are in other zones, and Nova keeps a guest in the one it asked for."),)
)


class Destinations(NamedTuple):
    migration: Migration
    """Of several blockers it holds the first."""
    hosts: tuple[str, ...]


def destinations(plan: Plan, source: str) -> list[Destinations]:
    """Every other host once: the clear ones first, then the unknown, then the blocked."""
    origin = kind_of(plan, source)
    causes = defaultdict[Migration, list[str]](list)
    for kind, hosts in host_kinds(plan).items():
        if origin.zone != kind.zone and origin.runs_compute and kind.runs_compute:
            cause = _ELSEWHERE
        elif (cause := judge(origin, kind)).blockers:
            cause = Migration(cause.blockers[:1])
        causes[cause] += (host for host in hosts if host != source)
    found = [Destinations(cause, tuple(sorted(hosts))) for cause, hosts in causes.items() if hosts]
    return sorted(found, key=lambda d: (-WORST_FIRST.index(d.migration.verdict), -len(d.hosts)))
