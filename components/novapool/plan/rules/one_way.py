"""The rule on paths that guests can take in one direction only."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from novapool.base.words import name_some
from novapool.cpu import Verdict
from novapool.plan.findings import Finding
from novapool.plan.migration import Paths, Reason, fleet_paths
from novapool.plan.migration.paths import hosts_in_service, positions, union
from novapool.plan.model import Plan
from novapool.plan.rules.grouping import MOST_FINDINGS, clause
from novapool.plan.rules.rule import rule, warning

_REMEDIES = {
    "cpu": "Give both sides one named model (`novapool baseline`), put them in different zones, or "
    "keep enough room on the richer hosts to drain one of them.",
    "nova-precheck": "Set `skip_cpu_compare_on_dest: true`, or use a named model.",
    "version": "Finish the upgrade, and until then keep room on the upgraded hosts.",
}


@dataclass
class _Slope:
    """Kinds whose guests are refused, and the kinds that refuse them but can send their own."""

    reason: Reason
    refused: int = 0
    refusing: int = 0


@rule("migration-one-way", remedy="`novapool why FLEET SRC DST` gives a path's reasons.")
def migration_one_way(plan: Plan) -> Iterator[Finding]:
    """Where guests can move in one direction only, every drain shifts them the same way, and the
    hosts at that end have ever fewer places to send their own."""
    paths = fleet_paths(plan)
    hosts = hosts_in_service(plan)
    by_kind = defaultdict[str, list[_Slope]](list)
    for slope in _slopes(paths):
        by_kind[slope.reason.kind].append(slope)
    for kind, slopes in by_kind.items():
        slopes.sort(key=lambda each: -(each.refused.bit_count() + each.refusing.bit_count()))
        shown = len(slopes) if len(slopes) <= MOST_FINDINGS + 1 else MOST_FINDINGS
        for slope in slopes[:shown]:
            refused, refusing = _named(hosts, slope.refused), _named(hosts, slope.refusing)
            yield warning(
                f"guests can move from {name_some(refusing, 2)} to {name_some(refused, 2)}, but "
                f"those started there cannot go the other way: {clause(slope.reason.message)}",
                plan.fleet.locate("hosts", refused[0]),
                {*refused, *refusing},
                missing=slope.reason.missing,
                remedy=_REMEDIES.get(kind, ""),
            )
        if rest := slopes[shown:]:
            others = _named(hosts, union(each.refused | each.refusing for each in rest))
            yield warning(
                f"paths are one-way for {len(rest)} more causes of the kind `{kind}`; "
                "`novapool why` lists those of one host",
                plan.fleet.locate("hosts", others[0]),
                others,
                remedy=_REMEDIES.get(kind, ""),
            )


def _slopes(paths: Paths) -> list[_Slope]:
    arrivals = _arrivals(paths)
    found: dict[tuple[str, object], _Slope] = {}
    for reason, sources, destinations in paths.causes:
        if reason.verdict is not Verdict.blocked:
            continue
        refused = refusing = 0
        for source in sources:
            if back := arrivals[source] & destinations:
                refused, refusing = refused | 1 << source, refusing | back
        if refused:
            key = reason.kind, reason.missing or reason.message
            slope = found.setdefault(key, _Slope(reason))
            slope.refused |= refused
            slope.refusing |= refusing
    return list(found.values())


def _arrivals(paths: Paths) -> list[int]:
    """For each kind, the kinds whose guests are clear to move to it."""
    size = len(paths.clear)
    # Transposing rows of digits is done in C; a loop over the bits would not be.
    rows = [format(row, f"0{size}b") for row in reversed(paths.clear)]
    digits = "".join(rows)
    return [int(digits[size - 1 - column :: size], 2) for column in range(size)]


def _named(hosts: Sequence[Sequence[str]], kinds: int) -> list[str]:
    return sorted(host for at in positions(kinds) for host in hosts[at])


RULES = (migration_one_way,)
