"""How a change alters where guests can go: new guests, and those that are already running."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from novapool.base.data import grouped, positions
from novapool.cpu import GuestCpu
from novapool.impact.hosts import host_pairs
from novapool.plan import Plan
from novapool.plan.migration import HostKind, judge, kind_of
from novapool.plan.migration.paths import Bundles, HostPaths
from novapool.plan.migration.testers import KindSet


class Cohort(NamedTuple):
    """Hosts that are of one kind before the change and of one kind after it."""

    old: HostKind | None
    new: HostKind
    hosts: tuple[str, ...]


@dataclass(frozen=True)
class PathChange:
    """Holds from each of the sources to each of the destinations."""

    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class OldGuests:
    """Guests that keep the CPU they were started with until a hard reboot."""

    hosts: tuple[str, ...]
    old: GuestCpu
    new: GuestCpu
    listed: bool
    """The pool lists the old setting, so `check` and `why` go on covering these guests."""
    destinations: tuple[str, ...]
    """Where they can still go."""
    closed: tuple[str, ...]
    """Where new guests of these hosts can go, but they cannot."""


def cohorts(old: Plan, new: Plan) -> list[Cohort]:
    found: dict[tuple[int, int], tuple[HostKind | None, HostKind, list[str]]] = {}
    for before, after in host_pairs(old, new):
        if after:
            was, becomes = kind_of(old, before.name) if before else None, kind_of(new, after.name)
            found.setdefault((id(was), id(becomes)), (was, becomes, []))[2].append(after.name)
    return [Cohort(was, becomes, tuple(hosts)) for was, becomes, hosts in found.values()]


class PathComparison:
    def __init__(self, members: Sequence[Cohort]) -> None:
        # Where no cohort changes its kind, there is no path to judge.
        self._cohorts = members if any(cohort.old != cohort.new for cohort in members) else ()
        self._kinds = [cohort.new for cohort in self._cohorts]
        self._now = HostPaths(self._kinds, [cohort.hosts for cohort in self._cohorts])
        # A path that one setting's guests cannot take would hide what happens to the others'.
        kinds = [kind for cohort in self._cohorts for kind in (cohort.old, cohort.new) if kind]
        most = max((len(kind.guests) for kind in kinds), default=0)
        self._by_setting = [self._of_setting(at) for at in range(most if most > 1 else 0)]

    def _of_setting(self, position: int) -> tuple[HostPaths, list[HostKind | None]]:
        """The paths of new guests, or of one earlier setting's, and the kinds before the change."""
        before: list[HostKind | None] = []
        after = []
        for old, new, _ in self._cohorts:
            kept = [g for g in old.guests[position:][:1] if g in new.guests] if old else []
            guests = tuple(kept) if position else ()
            before.append(old and old._replace(guests=guests or old.guests[:1]))
            after.append(new._replace(guests=guests or new.guests[:1]))
        return HostPaths(after, self._now.hosts), before

    def lost_and_gained(self) -> tuple[list[PathChange], list[PathChange]]:
        """Lost paths were `clear`, or at least not `blocked`, and are now worse. Those of
        removed hosts are left out; those of added hosts count as gained."""
        lost, gained = self._now.changes_since([cohort.old for cohort in self._cohorts])
        lost = _merged([lost, *(now.changes_since(then)[0] for now, then in self._by_setting)])
        return (
            [self._change(sources, to, self._reasons(sources, to)) for sources, to in lost],
            [self._change(sources, to, ()) for sources, to in gained],
        )

    def old_guests(self) -> list[OldGuests]:
        running = {
            index: cohort.new._replace(cpu=cohort.old.cpu, guests=cohort.old.guests[:1])
            for index, cohort in enumerate(self._cohorts)
            if cohort.old and cohort.old.in_service and _boots_differently(cohort.old, cohort.new)
        }
        now = self._by_setting[0][0] if self._by_setting else self._now
        rows = defaultdict(list)
        for index, (to, closed) in now.reach_of(running).items():
            old, guests = running[index].guests[0], self._kinds[index].guests
            rows[old, guests[0], old in guests, to, closed].append(index)
        return [
            OldGuests(now.hosts_at(at), old, new, listed, now.hosts_in(to), now.hosts_in(closed))
            for (old, new, listed, to, closed), at in rows.items()
        ]

    def _change(self, sources: list[int], to: KindSet, reasons: Iterable[str]) -> PathChange:
        distinct = tuple(dict.fromkeys(reasons))
        return PathChange(self._now.hosts_at(sources), self._now.hosts_in(to), distinct)

    def _reasons(self, sources: list[int], to: KindSet) -> Iterator[str]:
        """A sample; `novapool why` has every reason of every pair."""
        for destination in islice(positions(to), 3):
            verdict = judge(self._kinds[sources[0]], self._kinds[destination])
            yield from (reason.message for reason in (*verdict.blockers, *verdict.unknowns)[:1])


def _merged(found: Iterable[Bundles]) -> Bundles:
    reached = defaultdict[int, KindSet](int)
    for sources, destinations in chain.from_iterable(found):
        for source in sources:
            reached[source] |= destinations
    shared = grouped((reached[source], source) for source in sorted(reached))
    return [(sources, destinations) for destinations, sources in shared.items()]


def _boots_differently(old: HostKind, new: HostKind) -> bool:
    if old.guests[0] != new.guests[0]:
        return True
    if old.guests[0].mode == "custom" or not (old.cpu and new.cpu):
        return False
    return old.cpu.features != new.cpu.features
