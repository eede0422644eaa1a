"""The verdicts between all kinds of host, without judging every pair of kinds.

A set of kinds is an integer with one bit per kind, which makes combining aspects cheap. Only the
verdicts are kept; reasons are worked out for the paths that someone asks about.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

from novapool.base.data import digits, positions, union
from novapool.base.progress import tracked
from novapool.cpu import GuestCpu, Verdict
from novapool.plan.migration.aspects import DECIDING
from novapool.plan.migration.kinds import HostKind, host_kinds
from novapool.plan.migration.reasons import Aspect, Facts, Reason
from novapool.plan.migration.testers import (
    Gist,
    KindSet,
    Tester,
    as_set,
    classes_of,
    lacked,
    tester,
    worded,
)
from novapool.plan.migration.verdicts import Migration, judge
from novapool.plan.model import Plan, per_plan

Bundles = list[tuple[list[int], KindSet]]
"""Sources by position, and the destinations that they share."""

_BIT = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in range(8)]
"""For each bit of a byte, the table that translates bytes to its digit."""


class Cause(NamedTuple):
    """Reasons that hold from each of these sources, each with its destinations."""

    sources: list[int]
    gists: Mapping[Gist, KindSet]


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
        self._testers: dict[Aspect, Tester] = {}
        self._classes: dict[tuple[Facts, int], list[list[int]]] = {}
        self._stages: list[tuple[Aspect, list[KindSet]]] = []
        """Each aspect that blocks any path, with the paths that were open before it."""
        doubted = [0] * len(sources)
        for aspect in DECIDING:
            before, blocks, split = self.open.copy(), False, self._tester(aspect).split
            for members, among in self._reaching(aspect, before):
                blocked, doubts = split(sources[members[0]], among)
                if blocked:
                    blocks, rest = True, ~blocked
                    for index in members:
                        self.open[index] &= rest
                for index in members if doubts else ():
                    doubted[index] |= doubts
            if blocks:
                self._stages.append((aspect, before))
        self.clear = [open & ~doubts for open, doubts in zip(self.open, doubted, strict=True)]

    def verdict(self, source: int, destination: int) -> Verdict:
        if self.clear[source] >> destination & 1:
            return Verdict.clear
        return Verdict.unknown if self.open[source] >> destination & 1 else Verdict.blocked

    def nearest_misses(self, source: int, among: KindSet) -> KindSet:
        """Those of these destinations that passed the most aspects. Other zones pass none."""
        opened = (self.open, *(stage for _, stage in reversed(self._stages)))
        stages = (stage[source] & among for stage in opened)
        return next(filter(None, stages), 0)

    def causes(self, aspect: Aspect, among: Sequence[KindSet] | None = None) -> Iterator[Cause]:
        """What an aspect says about the open paths, or else about those in `among`.

        A cause covers whole classes, and so can hold other paths as well.
        """
        gists = self._tester(aspect).gists
        for members, wanted in self._reaching(aspect, self.open if among is None else among):
            yield Cause(members, gists(self.sources[members[0]], wanted))

    def _reaching(
        self, aspect: Aspect, among: Sequence[KindSet]
    ) -> Iterator[tuple[list[int], KindSet]]:
        """The classes of sources that have any of these paths, and where those lead."""
        classes = self._classes_of(self.sources, aspect.of_source)
        for members in tracked(classes, "Comparing kinds of host"):
            if wanted := union(map(among.__getitem__, members)):
                yield members, wanted

    def _tester(self, aspect: Aspect) -> Tester:
        if aspect not in self._testers:
            classes = self._classes_of(self.destinations, aspect.of_destination)
            self._testers[aspect] = tester(aspect, self.destinations, classes)
        return self._testers[aspect]

    def _classes_of(self, kinds: Sequence[HostKind], facts: Facts) -> list[list[int]]:
        if (key := (facts, id(kinds))) not in self._classes:
            self._classes[key] = classes_of(kinds, facts)
        return self._classes[key]


@dataclass(slots=True)
class OneWay:
    """Kinds whose guests are refused, and the kinds that refuse them but can send their own."""

    gist: Gist
    refused: KindSet
    refusing: KindSet

    @property
    def kind(self) -> str:
        return self.gist.kind

    @property
    def reason(self) -> Reason:
        """Words take time, so ask only for those that are shown."""
        return worded(self.gist)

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
        members = union(sets)
        if members.bit_count() <= 1 + len(self.hosts) // 16:
            return self.hosts_at(positions(members))
        names, in_order = self._by_name
        return tuple(compress(names, in_order(digits(members).ljust(len(self.hosts), b"\0"))))

    @cached_property
    def _by_name(self) -> tuple[list[str], Callable[[bytes], Iterable[int]]]:
        """All hosts in the order of their names, and what picks each one's digit from a set's."""
        places = {host: at for at, hosts in enumerate(self.hosts) for host in hosts}
        names = sorted(places)
        return names, itemgetter(*(places[name] for name in names))

    def hosts_at(self, members: Iterable[int]) -> tuple[str, ...]:
        return tuple(sorted(host for at in members for host in self.hosts[at]))

    def on_open_paths(
        self, aspect: Aspect
    ) -> Iterator[tuple[Reason, tuple[str, ...], tuple[str, ...]]]:
        """Each reason, with the sources and destinations of the open paths that it applies to."""
        leaving, arriving = defaultdict[Gist, list[int]](list), defaultdict[Gist, KindSet](int)
        for sources, gists in self.causes(aspect):
            for gist, destinations in gists.items():
                senders, reached = leaving[gist], 0
                for source in sources:
                    if some := self._reachable[source] & destinations:
                        senders.append(source)
                        reached |= some
                arriving[gist] |= reached
        for gist, senders in leaving.items():
            if senders:
                yield worded(gist), self.hosts_at(senders), self.hosts_in(arriving[gist])

    @cached_property
    def _reachable(self) -> list[KindSet]:
        return [row & self.others(source) for source, row in enumerate(self.open)]

    def one_way(self) -> list[OneWay]:
        """The paths that are blocked in one direction and clear in the other, by cause."""
        arrivals = _transposed(self.clear)
        backward = [senders & ~open for senders, open in zip(arrivals, self.open, strict=True)]
        found: dict[tuple[str, object], OneWay] = {}
        for aspect, stage in self._stages:
            for members, senders in self._reaching(aspect, backward):
                tested = union(map(stage.__getitem__, members))
                gists = self._tester(aspect).gists(self.sources[members[0]], senders, tested)
                ends = [(1 << at, backward[at]) for at in members if backward[at]]
                for gist, destinations in sorted(gists.items(), key=_first_destination):
                    if gist.verdict is not Verdict.blocked:
                        continue
                    refused = union([source for source, back in ends if back & destinations])
                    key = gist.kind, lacked(gist) or worded(gist).message
                    if known := found.get(key):
                        known.refused |= refused
                        known.refusing |= senders & destinations
                    else:
                        found[key] = OneWay(gist, refused, senders & destinations)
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
    return [(members, to) for to, members in sources.items() if to]


def _first_destination(found: tuple[Gist, KindSet]) -> int:
    return found[1] & -found[1]


def _transposed(rows: Sequence[KindSet]) -> list[KindSet]:
    # Slicing and translating bytes is done in C; a loop over the bits would not be.
    width = (len(rows) + 7) // 8
    table = b"".join(row.to_bytes(width, "little") for row in reversed(rows))
    columns = (table[column::width] for column in range(width))
    return [int(column.translate(bit), 2) for column in columns for bit in _BIT][: len(rows)]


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
