"""The verdict on one path with all its reasons, and on all the paths from one host."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from novapool.cpu import GuestCpu, Verdict
from novapool.cpu.compare import WORST_FIRST
from novapool.plan.migration.aspects import DECIDING, HAZARDS
from novapool.plan.migration.kinds import HostKind, host_kinds, kind_of
from novapool.plan.migration.reasons import Reason, blocker, note
from novapool.plan.model import Plan


class Migration(NamedTuple):
    """What is known about moving a host's running guests to another host."""

    blockers: tuple[Reason, ...] = ()
    unknowns: tuple[Reason, ...] = ()
    notes: tuple[Reason, ...] = ()
    """Hazards and caveats. They do not change the verdict."""

    @staticmethod
    def of(reasons: Iterable[Reason]) -> "Migration":
        distinct = dict.fromkeys(reasons)
        return Migration(
            tuple(reason for reason in distinct if reason.verdict is Verdict.blocked),
            tuple(reason for reason in distinct if reason.verdict is Verdict.unknown),
            tuple(reason for reason in distinct if reason.verdict is Verdict.clear),
        )

    @property
    def verdict(self) -> Verdict:
        if self.blockers:
            return Verdict.blocked
        return Verdict.unknown if self.unknowns else Verdict.clear


def judge(
    source: HostKind, destination: HostKind, guests: Iterable[GuestCpu] | None = None
) -> Migration:
    """Whether every guest that was started on `source` can live-migrate to `destination`.

    The kinds may come from different plans. `guests` replaces the source's guest CPUs; messages
    call all but the first of them earlier settings.
    """
    if guests is not None:
        source = source._replace(guests=tuple(guests))
    reasons = [reason for aspect in DECIDING for reason in aspect.test(source, destination)]
    misses_flags = any(reason.kind == "cpu" and reason.missing for reason in reasons)
    if misses_flags and not destination.starts:
        # The flags that the guest would miss say more than the failed start does.
        reasons = [reason for reason in reasons if reason.kind != "service"]
    result = Migration.of(reasons)
    if result.blockers:
        return Migration(result.blockers, result.unknowns)
    reasons += (reason for aspect in HAZARDS for reason in aspect.test(source, destination))
    return Migration.of(reasons)


def migration(plan: Plan, source: str, destination: str) -> Migration:
    """The verdict between two hosts of a plan. Raises KeyError for a name that it lacks."""
    ours, theirs = kind_of(plan, source), kind_of(plan, destination)
    found = judge(ours, theirs)
    if found.blockers and ours.guests[1:] and not judge(ours, theirs, ours.guests[:1]).blockers:
        message = (
            f"Only guests of an earlier setting are blocked. If {source} never had it, list the "
            "host under that entry's `except_hosts`."
        )
        return found._replace(notes=(note("earlier", message),))
    return found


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


def best_verdict(found: Sequence[Destinations]) -> Verdict:
    """Of what `destinations` found. A host that is alone in its fleet is blocked."""
    return found[0].migration.verdict if found else Verdict.blocked
