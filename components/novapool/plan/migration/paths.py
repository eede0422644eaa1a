"""The verdicts between all kinds of host, without judging every pair of kinds.

Each aspect reads few facts, so it tells few classes of kinds apart, and is tested once per pair of
classes. A set of kinds is an integer with one bit per kind, which makes combining aspects cheap.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from novapool.cpu import Verdict
from novapool.plan.memo import per_plan
from novapool.plan.migration.aspect import Aspect, Facts
from novapool.plan.migration.kinds import HostKind, host_kinds
from novapool.plan.migration.reasons import Reason
from novapool.plan.migration.verdicts import DECIDING
from novapool.plan.model import Plan


class Cause(NamedTuple):
    """A reason that holds from each of these sources to each of these destinations."""

    reason: Reason
    sources: list[int]
    destinations: int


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
        for each in DECIDING:
            self._stages.append(self.open.copy())
            for cause in list(self.reasons(each)):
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

    def nearest_misses(self, source: int, among: int) -> int:
        """Those of these destinations that passed the most aspects. Other zones pass none."""
        stages = (stage[source] & among for stage in reversed([*self._stages, self.open]))
        return next(filter(None, stages), 0)

    def reasons(self, aspect: Aspect, among: Sequence[int] | None = None) -> Iterator[Cause]:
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


@per_plan
def fleet_paths(plan: Plan) -> Paths:
    """The paths among the kinds of host on which nova-compute runs."""
    kinds = [kind for kind in host_kinds(plan) if kind.in_service]
    return Paths(kinds, kinds)


def hosts_in_service(plan: Plan) -> list[tuple[str, ...]]:
    """The hosts at each position of `fleet_paths`."""
    return [hosts for kind, hosts in host_kinds(plan).items() if kind.in_service]


def as_set(positions: Iterable[int]) -> int:
    return union(1 << position for position in positions)


def union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


def positions(members: int) -> Iterator[int]:
    while members:
        lowest = members & -members
        yield lowest.bit_length() - 1
        members ^= lowest


def _classes(kinds: Sequence[HostKind], facts: Facts) -> Iterable[list[int]]:
    found: dict[Hashable, list[int]] = defaultdict(list)
    for index, kind in enumerate(kinds):
        found[facts(kind)].append(index)
    return found.values()
