"""The migration matrix between CPU groups.

A group can hold several kinds of host, so a cell counts pairs of hosts. It counts only those that
share a zone: the others are blocked by design, and would make every cell look mixed.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from novapool.base.data import positions
from novapool.cpu.compare import WORST_FIRST, Verdict
from novapool.plan.migration.aspects import DECIDING, HAZARDS
from novapool.plan.migration.kinds import HostKind, host_kinds
from novapool.plan.migration.paths import Paths, as_set
from novapool.plan.migration.reasons import Reason
from novapool.plan.model import Plan

NO_GROUP = "(no CPU facts)"
MOST_GROUPS = 60

State = Literal["clear", "mixed", "unknown", "blocked", "apart", "alone"]


@dataclass
class Cell:
    """The paths from the hosts of one group to those of another."""

    pairs: Counter[Verdict] = field(default_factory=Counter)
    reasons: Counter[Reason] = field(default_factory=Counter)
    """How many pairs each reason applies to."""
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


def group_matrix(plan: Plan) -> Matrix:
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
    rows = defaultdict[tuple[HostKind, str], list[str]](list)
    for kind, hosts in host_kinds(plan).items():
        for host in hosts:
            if (group := plan.hosts[host].group or NO_GROUP) in shown:
                rows[kind, group].append(host)
    _Tally(rows, cells).run()
    return Matrix(shown, cells, len(groups) - len(shown))


class _Tally:
    """Fills cells from the paths between rows. A row is the hosts of one kind in one group."""

    def __init__(
        self, rows: Mapping[tuple[HostKind, str], list[str]], cells: Mapping[tuple[str, str], Cell]
    ) -> None:
        kinds = [kind for kind, _ in rows]
        self.paths, self.cells = Paths(kinds, kinds), cells
        self.hosts = list(rows.values())
        self.group_of = [group for _, group in rows]
        self.members = defaultdict[str, int](int)
        for row, group in enumerate(self.group_of):
            self.members[group] |= 1 << row
        # For each binary digit of a host count, the rows that have it.
        sizes = [len(hosts) for hosts in self.hosts]
        self.digits = [
            as_set(row for row, size in enumerate(sizes) if size >> digit & 1)
            for digit in range(max(sizes, default=0).bit_length())
        ]

    def run(self) -> None:
        paths = self.paths
        for row, source in enumerate(self.group_of):
            for verdict, reached in (
                (Verdict.clear, paths.clear[row]),
                (Verdict.unknown, paths.open[row] & ~paths.clear[row]),
                (Verdict.blocked, paths.neighbours[row] & ~paths.open[row]),
            ):
                for group, members in self.members.items():
                    self.cells[source, group].pairs[verdict] += self._pairs(row, reached & members)
        for aspect in (*DECIDING, *HAZARDS):
            among = paths.open if aspect in HAZARDS else paths.neighbours
            for reason, sources, targets in paths.reasons(aspect, among):
                # What is merely open to doubt does not matter on a path that is blocked.
                scope = paths.neighbours if reason.verdict is Verdict.blocked else paths.open
                for group, members in self.members.items():
                    if members & targets:
                        for row in sources:
                            self._add(reason, row, group, scope[row] & members & targets)

    def _add(self, reason: Reason, row: int, group: str, reached: int) -> None:
        if pairs := self._pairs(row, reached):
            cell = self.cells[self.group_of[row], group]
            cell.reasons[reason] += pairs
            if reason not in cell.examples:
                source = self.hosts[row][0]
                others = (h for at in positions(reached) for h in self.hosts[at] if h != source)
                cell.examples[reason] = source, next(others)

    def _pairs(self, row: int, reached: int) -> int:
        if not reached:
            return 0
        hosts = sum((reached & rows).bit_count() << digit for digit, rows in enumerate(self.digits))
        return len(self.hosts[row]) * (hosts - (reached >> row & 1))


def _natural(name: str) -> tuple[bool, list[str]]:
    """Sorts `intel-6-85-7` before `intel-6-106-6`."""
    return name == NO_GROUP, [part.zfill(9) if part.isdigit() else part for part in name.split("-")]
