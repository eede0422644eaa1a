"""How a change alters where guests can go: new guests, and those that are already running."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from novapool.cpu import GuestCpu
from novapool.impact.hosts import host_pairs
from novapool.plan import Plan
from novapool.plan.migration import HostKind, Paths, judge, kind_of
from novapool.plan.migration.paths import as_set, positions


@dataclass(frozen=True)
class Cohort:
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
        self._cohorts = members
        self._kinds = [each.new for each in members]
        self._changed = any(each.old != each.new for each in members)
        self._now = Paths(self._kinds, self._kinds) if self._changed else Paths((), ())

    def lost_and_gained(self) -> tuple[list[PathChange], list[PathChange]]:
        """Lost paths were `clear`, or at least not `blocked`, and are now worse. Those of
        removed hosts are left out; those of added hosts count as gained."""
        if not self._changed:
            return [], []
        kinds = [each.old or each.new for each in self._cohorts]
        then, now = Paths(kinds, kinds), self._now
        existed = as_set(index for index, each in enumerate(self._cohorts) if each.old)
        lost: dict[int, list[int]] = defaultdict(list)
        gained: dict[int, list[int]] = defaultdict(list)
        for index, cohort in enumerate(self._cohorts):
            others, before = self._others(index), existed if cohort.old else 0
            worse = then.clear[index] & ~now.clear[index] | then.open[index] & ~now.open[index]
            lost[worse & before & others].append(index)
            gained[now.clear[index] & ~(then.clear[index] & before) & others].append(index)
        return (
            [self._change(s, to, self._reasons(s, to)) for to, s in lost.items() if to],
            [self._change(s, to, ()) for to, s in gained.items() if to],
        )

    def old_guests(self) -> list[OldGuests]:
        running = {
            index: each.new._replace(cpu=each.old.cpu, guests=each.old.guests[:1])
            for index, each in enumerate(self._cohorts)
            if each.old and each.old.in_service and _boots_differently(each.old, each.new)
        }
        paths = Paths(list(running.values()), self._kinds)
        rows: dict[tuple[GuestCpu, GuestCpu, bool, int, int], list[int]] = defaultdict(list)
        for (index, kind), clear in zip(running.items(), paths.clear, strict=True):
            old, guests, others = kind.guests[0], self._kinds[index].guests, self._others(index)
            closed = self._now.clear[index] & ~clear
            rows[old, guests[0], old in guests, clear & others, closed & others].append(index)
        return [
            OldGuests(
                self._hosts(members),
                old,
                new,
                listed,
                self._hosts(positions(to)),
                self._hosts(positions(closed)),
            )
            for (old, new, listed, to, closed), members in rows.items()
        ]

    def _others(self, index: int) -> int:
        """Every cohort, but for a lone host's own."""
        return ~(1 << index) if len(self._cohorts[index].hosts) == 1 else -1

    def _hosts(self, members: Iterable[int]) -> tuple[str, ...]:
        return tuple(sorted(host for index in members for host in self._cohorts[index].hosts))

    def _change(self, sources: list[int], to: int, reasons: Iterable[str]) -> PathChange:
        distinct = tuple(dict.fromkeys(reasons))
        return PathChange(self._hosts(sources), self._hosts(positions(to)), distinct)

    def _reasons(self, sources: list[int], to: int) -> Iterator[str]:
        """A sample; `novapool why` has every reason of every pair."""
        for destination in islice(positions(to), 3):
            verdict = judge(self._kinds[sources[0]], self._kinds[destination])
            yield from (each.message for each in (*verdict.blockers, *verdict.unknowns)[:1])


def _boots_differently(old: HostKind, new: HostKind) -> bool:
    if old.guests[0] != new.guests[0]:
        return True
    if old.guests[0].mode == "custom" or not (old.cpu and new.cpu):
        return False
    return old.cpu.features != new.cpu.features
