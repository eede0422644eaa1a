"""The migration matrix between CPU groups.

A group can hold several kinds of host, so a cell counts pairs of hosts. It counts only those that
share a zone: the others are blocked by design, and would make every cell look mixed.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from heapq import nsmallest
from typing import Literal, NamedTuple

from novapool.base.data import grouped, positions
from novapool.cpu.compare import WORST_FIRST, Verdict
from novapool.plan.migration.aspects import DECIDING, HAZARDS
from novapool.plan.migration.kinds import HostKind, host_kinds
from novapool.plan.migration.paths import Cause, Paths
from novapool.plan.migration.reasons import Reason
from novapool.plan.migration.testers import Gist, KindSet, as_set, worded
from novapool.plan.model import Plan

NO_GROUP = "(no CPU facts)"
MOST_GROUPS = 60
MOST_REASONS = 8

State = Literal["clear", "mixed", "unknown", "blocked", "apart", "alone"]


@dataclass
class Cell:
    """The paths from the hosts of one group to those of another."""

    pairs: Counter[Verdict] = field(default_factory=Counter)
    reasons: Counter[Reason] = field(default_factory=Counter)
    """The first reasons in the order of `ranked`, and how many pairs each applies to."""
    more_reasons: int = 0
    examples: dict[Reason, tuple[str, str]] = field(default_factory=dict)
    is_one_host: bool = False

    @property
    def state(self) -> State:
        if not self.pairs.total():
            return "alone" if self.is_one_host else "apart"
        if clear := self.pairs[Verdict.clear]:
            return "clear" if clear == self.pairs.total() else "mixed"
        return "unknown" if self.pairs[Verdict.unknown] else "blocked"

    @property
    def percent_clear(self) -> int:
        """For a mixed cell, never rounded to none or all."""
        return min(99, max(1, round(100 * self.pairs[Verdict.clear] / (self.pairs.total() or 1))))

    def ranked(self) -> list[tuple[Reason, int]]:
        """Blockers, then unknowns, then notes; the most widespread first."""
        return sorted(self.reasons.most_common(), key=lambda r: WORST_FIRST.index(r[0].verdict))


class Matrix(NamedTuple):
    groups: Mapping[str, Sequence[str]]
    cells: Mapping[tuple[str, str], Cell]
    left_out: int
    """The number of groups beyond the largest `MOST_GROUPS`."""


def group_matrix(plan: Plan, most_reasons: int = MOST_REASONS) -> Matrix:
    """Reasons take much longer than verdicts, so ask for none where none is shown."""
    groups = {name: hosts for name, hosts in plan.groups.items() if hosts}
    if unread := tuple(host.name for host in plan.hosts.values() if host.group is None):
        groups[NO_GROUP] = unread
    largest = set(sorted(groups, key=lambda name: -len(groups[name]))[:MOST_GROUPS])
    shown = {name: groups[name] for name in sorted(largest, key=_natural)}
    cells = {
        (one, other): Cell(is_one_host=one == other and len(shown[one]) == 1)
        for one in shown
        for other in shown
    }
    rows = [
        _Row(kind, group, hosts)
        for kind, members in host_kinds(plan).items()
        for group, hosts in grouped((plan.hosts[h].group or NO_GROUP, h) for h in members).items()
        if group in shown
    ]
    tally = _Tally(sorted(rows, key=lambda row: row.group), cells, most_reasons)
    tally.count_verdicts()
    if most_reasons:
        tally.count_reasons()
    return Matrix(shown, cells, len(groups) - len(shown))


class _Row(NamedTuple):
    """The hosts of one kind in one group."""

    kind: HostKind
    group: str
    hosts: list[str]


@dataclass(slots=True)
class _Count:
    """The pairs in one cell that a reason applies to, and where to look for an example."""

    pairs: int
    sources: list[int]
    destinations: KindSet


_Counts = dict[str, dict[Gist, _Count]]
"""For one group of sources, by the group of destinations."""


class _Tally:
    """Fills cells from the paths between rows, which come group by group."""

    def __init__(self, rows: list[_Row], cells: Mapping[tuple[str, str], Cell], most: int) -> None:
        kinds = [row.kind for row in rows]
        self.paths, self.rows, self.cells, self.most = Paths(kinds, kinds), rows, cells, most
        by_group = grouped((row.group, at) for at, row in enumerate(rows))
        self.members = {group: as_set(members) for group, members in by_group.items()}
        # For each binary digit of a host count, the rows that have it.
        sizes = [len(row.hosts) for row in rows]
        self.digits = [
            as_set(row for row, size in enumerate(sizes) if size >> digit & 1)
            for digit in range(max(sizes, default=0).bit_length())
        ]
        self.spread = lru_cache(maxsize=1 << 14)(self._spread)

    def count_verdicts(self) -> None:
        paths = self.paths
        for at, row in enumerate(self.rows):
            for verdict, reached in (
                (Verdict.clear, paths.clear[at]),
                (Verdict.unknown, paths.open[at] & ~paths.clear[at]),
                (Verdict.blocked, paths.neighbours[at] & ~paths.open[at]),
            ):
                for group, pairs in self._pairs(at, reached):
                    self.cells[row.group, group].pairs[verdict] += pairs
        for cell in self.cells.values():
            cell.pairs = Counter({verdict: cell.pairs[verdict] for verdict in WORST_FIRST[::-1]})

    def count_reasons(self) -> None:
        for aspect in (*DECIDING, *HAZARDS):
            among = self.paths.open if aspect in HAZARDS else self.paths.neighbours
            counts: dict[str, _Counts] = defaultdict(lambda: defaultdict(dict))
            for cause in self.paths.causes(aspect, among):
                # No later cause has sources in an earlier group, so those need not be kept.
                first = self.rows[cause.sources[0]].group
                for group in [group for group in counts if group < first]:
                    self._keep_first(group, counts.pop(group))
                if cause.gists:
                    by_group = grouped((self.rows[at].group, at) for at in cause.sources)
                    for group, sources in by_group.items():
                        self._count(Cause(sources, cause.gists), counts[group])
            for group, found in counts.items():
                self._keep_first(group, found)

    def _count(self, cause: Cause, counts: _Counts) -> None:
        """For sources of one group."""
        sources, rows = cause.sources, self.rows
        ours, own_group = as_set(sources), rows[sources[0]].group
        by_zone = Counter[str | None]()
        for at in sources:
            by_zone[rows[at].kind.zone] += len(rows[at].hosts)
        zones = list(by_zone.items())
        blocked, spread = Verdict.blocked, self.spread

        def add(gist: Gist, destinations: KindSet, group: str, pairs: int) -> None:
            if count := counts[group].get(gist):
                count.pairs += pairs
            elif pairs:
                counts[group][gist] = _Count(pairs, sources, destinations)

        for gist, destinations in cause.gists.items():
            if gist.verdict is not blocked:
                # What is merely open to doubt does not matter on a path that is blocked.
                for at in sources:
                    for group, pairs in self._pairs(at, self.paths.open[at] & destinations):
                        add(gist, destinations, group, pairs)
                continue
            for group, there in spread(destinations):
                pairs = 0
                for zone, hosts in zones:
                    pairs += hosts * there.get(zone, 0)
                if pairs and group == own_group:
                    pairs -= self._hosts(ours & destinations)
                if pairs:
                    add(gist, destinations, group, pairs)

    def _keep_first(self, source: str, counts: _Counts) -> None:
        def rank(item: tuple[Gist, _Count]) -> tuple[int, int]:
            return WORST_FIRST.index(item[0].verdict), -item[1].pairs

        for group, found in counts.items():
            cell, first = self.cells[source, group], nsmallest(self.most, found.items(), key=rank)
            for gist, count in first:
                cell.reasons[reason := worded(gist)] += count.pairs
                cell.examples.setdefault(reason, self._example(reason, count, group))
            cell.more_reasons += len(found) - len(first)
            for reason, _ in cell.ranked()[self.most :]:
                del cell.reasons[reason], cell.examples[reason]
                cell.more_reasons += 1

    def _example(self, reason: Reason, count: _Count, group: str) -> tuple[str, str]:
        scope = self.paths.neighbours if reason.verdict is Verdict.blocked else self.paths.open
        return next(
            (self.rows[at].hosts[0], host)
            for at in count.sources
            for to in positions(scope[at] & count.destinations & self.members[group])
            for host in self.rows[to].hosts
            if host != self.rows[at].hosts[0]
        )

    def _pairs(self, at: int, reached: KindSet) -> list[tuple[str, int]]:
        """From one row to others in its zone, by their group."""
        if not reached:
            return []
        row, is_reached = self.rows[at], reached >> at & 1
        return [
            (group, len(row.hosts) * (self._hosts(some) - (is_reached and group == row.group)))
            for group, members in self.members.items()
            if (some := reached & members)
        ]

    def _spread(self, reached: KindSet) -> list[tuple[str, dict[str | None, int]]]:
        """How many of these hosts each group has in each zone."""
        found = []
        for group, members in self.members.items():
            rest, zones = reached & members, {}
            while rest:
                at = rest.bit_length() - 1
                in_zone = rest & self.paths.neighbours[at]
                zones[self.rows[at].kind.zone] = self._hosts(in_zone)
                rest ^= in_zone
            if zones:
                found.append((group, zones))
        return found

    def _hosts(self, rows: KindSet) -> int:
        hosts = 0
        for digit, having in enumerate(self.digits):
            hosts += (rows & having).bit_count() << digit
        return hosts


def _natural(name: str) -> tuple[bool, list[str]]:
    """Sorts `intel-6-85-7` before `intel-6-106-6`."""
    return name == NO_GROUP, [part.zfill(9) if part.isdigit() else part for part in name.split("-")]
