"""The verdicts between all kinds of host, without judging every pair of kinds.

Each aspect reads few facts, so it tells few classes of kinds apart, and is tested once per pair of
classes. A set of kinds is an integer with one bit per kind, which makes combining aspects cheap.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from novapool.base.data import grouped, positions, union
from novapool.cpu import GuestCpu, Verdict
from novapool.plan.migration.aspects import DECIDING
from novapool.plan.migration.kinds import HostKind, host_kinds
from novapool.plan.migration.reasons import Aspect, Facts, Reason
from novapool.plan.migration.verdicts import Migration, judge
from novapool.plan.model import Plan, per_plan

KindSet = int
"""One bit for each position. Outside this package it is only compared, or given to `hosts_in`."""
Bundles = list[tuple[list[int], list[int]]]
"""Sources, and the destinations that they share, by position."""


class Cause(NamedTuple):
    """A reason that holds from each of these sources to each of these destinations."""

    reason: Reason
    sources: list[int]
    destinations: KindSet


class Paths:
    """Verdicts from each source to each destination, both given by their position."""

    def __init__(self, sources: Sequence[HostKind], destinations: Sequence[HostKind]) -> None:
        self.sources, self.destinations = sources, destinations
        zones: dict[str | None, int] = defaultdict(int)
        for index, kind in enumerate(destinations):
            zones[kind.zone] |= 1 << index
        self.neighbours = [zones[kind.zone] for kind in sources]
        """For each source, the destinations in its zone."""
        self.open = self.neighbours.copy()
        """For each source, the destinations to which nothing is proven to block it."""
        self.causes: list[Cause] = []
        """Blockers and unknowns within zones. Of a pair's several blockers, the first at least."""
        self._stages: list[list[int]] = []
        doubted = [0] * len(sources)
        for aspect in DECIDING:
            self._stages.append(self.open.copy())
            for cause in list(self.reasons(aspect)):
                if cause.reason.verdict is Verdict.blocked:
                    for index in cause.sources:
                        self.open[index] &= ~cause.destinations
                elif cause.reason.verdict is Verdict.unknown:
                    for index in cause.sources:
                        doubted[index] |= cause.destinations
                else:
                    continue
                self.causes.append(cause)
        self.clear = [open & ~doubts for open, doubts in zip(self.open, doubted, strict=True)]

    def verdict(self, source: int, destination: int) -> Verdict:
        if self.clear[source] >> destination & 1:
            return Verdict.clear
        return Verdict.unknown if self.open[source] >> destination & 1 else Verdict.blocked

    def nearest_misses(self, source: int, among: KindSet) -> KindSet:
        """Those of these destinations that passed the most aspects. Other zones pass none."""
        stages = (stage[source] & among for stage in reversed([*self._stages, self.open]))
        return next(filter(None, stages), 0)

    def reasons(self, aspect: Aspect, among: Sequence[KindSet] | None = None) -> Iterator[Cause]:
        """What an aspect says about the open paths, or else about those in `among`.

        A cause covers whole classes, and so can hold other paths as well.
        """
        among = self.open if among is None else among
        targets = [
            (self.destinations[members[0]], as_set(members))
            for members in _classes(self.destinations, aspect.of_destination)
        ]
        for members in _classes(self.sources, aspect.of_source):
            source = self.sources[members[0]]
            wanted = union(among[index] for index in members)
            for destination, alike in targets:
                if alike & wanted:
                    for reason in dict.fromkeys(aspect.test(source, destination)):
                        yield Cause(reason, members, alike)


@dataclass
class OneWay:
    """Kinds whose guests are refused, and the kinds that refuse them but can send their own."""

    reason: Reason
    refused: KindSet = 0
    refusing: KindSet = 0

    @property
    def size(self) -> int:
        return self.refused.bit_count() + self.refusing.bit_count()


class HostPaths(Paths):
    """The paths among hosts, which are given as one kind and its hosts at each position."""

    def __init__(self, kinds: Sequence[HostKind], hosts: Sequence[tuple[str, ...]]) -> None:
        super().__init__(kinds, kinds)
        self.hosts = hosts

    def others(self, source: int) -> KindSet:
        """Where a host can look for a destination: in its own kind only if it is not alone."""
        return -1 if len(self.hosts[source]) > 1 else ~(1 << source)

    def hosts_in(self, *sets: KindSet) -> tuple[str, ...]:
        return self.hosts_at(positions(union(sets)))

    def hosts_at(self, members: Iterable[int]) -> tuple[str, ...]:
        return tuple(sorted(host for at in members for host in self.hosts[at]))

    def on_open_paths(
        self, aspect: Aspect
    ) -> Iterator[tuple[Reason, tuple[str, ...], tuple[str, ...]]]:
        """Each reason, with the sources and destinations of the open paths that it applies to."""
        leaving, arriving = defaultdict[Reason, KindSet](int), defaultdict[Reason, KindSet](int)
        reachable = [row & self.others(source) for source, row in enumerate(self.open)]
        for reason, sources, destinations in self.reasons(aspect):
            leaving.setdefault(reason, 0)
            for source in sources:
                if reached := reachable[source] & destinations:
                    leaving[reason] |= 1 << source
                    arriving[reason] |= reached
        for reason, senders in leaving.items():
            if senders:
                yield reason, self.hosts_in(senders), self.hosts_in(arriving[reason])

    def one_way(self) -> list[OneWay]:
        """The paths that are blocked in one direction and clear in the other, by cause."""
        arrivals = _transposed(self.clear)
        found: dict[tuple[str, object], OneWay] = {}
        for reason, sources, destinations in self.causes:
            if reason.verdict is not Verdict.blocked:
                continue
            refused = refusing = 0
            for source in sources:
                if back := arrivals[source] & destinations:
                    refused, refusing = refused | 1 << source, refusing | back
            if refused:
                key = reason.kind, reason.missing or reason.message
                cause = found.setdefault(key, OneWay(reason))
                cause.refused |= refused
                cause.refusing |= refusing
        return list(found.values())

    def changes_since(self, earlier: Sequence[HostKind | None]) -> tuple[Bundles, Bundles]:
        """The paths that are lost and those that are gained since the hosts were of these kinds.

        None stands for hosts that did not exist. A lost path was clear, or at least not blocked,
        and is now worse.
        """
        kinds = [old or new for old, new in zip(earlier, self.sources, strict=True)]
        then = Paths(kinds, kinds)
        existed = as_set(at for at, kind in enumerate(earlier) if kind)
        lost, gained = defaultdict[KindSet, list[int]](list), defaultdict[KindSet, list[int]](list)
        for at, kind in enumerate(earlier):
            others, before = self.others(at), existed if kind else 0
            worse = then.clear[at] & ~self.clear[at] | then.open[at] & ~self.open[at]
            lost[worse & before & others].append(at)
            gained[self.clear[at] & ~(then.clear[at] & before) & others].append(at)
        return _bundles(lost), _bundles(gained)

    def reach_of(self, running: Mapping[int, HostKind]) -> dict[int, tuple[KindSet, KindSet]]:
        """For guests that run at these positions, and were started there under another kind:
        where they can go, and where only the hosts' new guests can."""
        paths = Paths(list(running.values()), self.destinations)
        return {
            at: (clear & self.others(at), self.clear[at] & ~clear & self.others(at))
            for at, clear in zip(running, paths.clear, strict=True)
        }


@per_plan
def fleet_paths(plan: Plan) -> HostPaths:
    """The paths among the hosts on which nova-compute runs."""
    kinds = {kind: hosts for kind, hosts in host_kinds(plan).items() if kind.in_service}
    return HostPaths(list(kinds), list(kinds.values()))


def _bundles(sources: Mapping[KindSet, list[int]]) -> Bundles:
    return [(members, list(positions(to))) for to, members in sources.items() if to]


def _transposed(rows: Sequence[KindSet]) -> list[KindSet]:
    size = len(rows)
    # Slicing rows of digits is done in C; a loop over the bits would not be.
    digits = "".join(format(row, f"0{size}b") for row in reversed(rows))
    return [int(digits[size - 1 - column :: size], 2) for column in range(size)]


def as_set(members: Iterable[int]) -> KindSet:
    return union(1 << position for position in members)


def _classes(kinds: Sequence[HostKind], facts: Facts) -> Iterable[list[int]]:
    return grouped((facts(kind), index) for index, kind in enumerate(kinds)).values()


class Stuck(NamedTuple):
    """Hosts with guests for which no destination is clear."""

    kind: HostKind
    hosts: tuple[str, ...]
    nearest: str | None
    """The host that comes nearest to taking the first one's guests. None if it has no neighbour."""
    guest: GuestCpu
    """The setting whose guests are stuck."""
    migration: Migration | None

    @property
    def verdict(self) -> Verdict:
        return self.migration.verdict if self.migration else Verdict.blocked


@per_plan
def stuck_hosts(plan: Plan) -> tuple[Stuck, ...]:
    """Hosts in service that cannot be drained, or for which that cannot be told."""
    among = fleet_paths(plan)
    kinds, members = among.sources, among.hosts
    others = [among.others(at) for at in range(len(kinds))]
    suspects = [at for at in range(len(kinds)) if not among.clear[at] & others[at]]
    # Guests of earlier settings need not go where the others go.
    owners = [(at, guest) for at in suspects for guest in kinds[at].guests]
    paths: Paths = among
    rows = [at for at, _ in owners]
    if len(owners) > len(suspects):
        paths = Paths([kinds[at]._replace(guests=(guest,)) for at, guest in owners], kinds)
        rows = list(range(len(owners)))
    worst: dict[int, Stuck] = {}
    for row, (at, guest) in zip(rows, owners, strict=True):
        if paths.clear[row] & others[at] or (at in worst and worst[at].verdict is Verdict.blocked):
            continue
        kind, hosts = kinds[at], members[at]
        worst[at] = Stuck(kind, hosts, None, guest, None)
        if near := paths.nearest_misses(row, others[at]):
            target = at if near >> at & 1 else next(positions(near))
            migration = judge(kind, kinds[target], [guest])
            worst[at] = Stuck(kind, hosts, members[target][-1], guest, migration)
    return tuple(worst.values())
