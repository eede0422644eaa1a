"""The rule on paths that guests can take in one direction only."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.base.words import name_some
from novapool.plan.findings import Finding
from novapool.plan.migration import fleet_paths
from novapool.plan.migration.paths import OneWay
from novapool.plan.model import Plan
from novapool.plan.rules.grouping import MOST_FINDINGS, clause
from novapool.plan.rules.rule import rule, warning

_REMEDIES = {
    "cpu": "Give both sides one named model (`novapool baseline`), put them in different zones, or "
    "keep enough room on the richer hosts to drain one of them.",
    "nova-precheck": "Set `skip_cpu_compare_on_dest: true`, or use a named model.",
    "version": "Finish the upgrade, and until then keep room on the upgraded hosts.",
}


@rule("migration-one-way", remedy="`novapool why FLEET SRC DST` gives a path's reasons.")
def migration_one_way(plan: Plan) -> Iterator[Finding]:
    """Where guests can move in one direction only, every drain shifts them the same way, and the
    hosts at that end have ever fewer places to send their own."""
    paths = fleet_paths(plan)
    by_kind = defaultdict[str, list[OneWay]](list)
    for slope in paths.one_way():
        by_kind[slope.reason.kind].append(slope)
    for kind, slopes in by_kind.items():
        slopes.sort(key=lambda each: -each.size)
        shown = len(slopes) if len(slopes) <= MOST_FINDINGS + 1 else MOST_FINDINGS
        for slope in slopes[:shown]:
            refused, refusing = paths.hosts_in(slope.refused), paths.hosts_in(slope.refusing)
            yield warning(
                f"guests can move from {name_some(refusing, 2)} to {name_some(refused, 2)}, but "
                f"those started there cannot go the other way: {clause(slope.reason.message)}",
                plan.fleet.locate("hosts", refused[0]),
                {*refused, *refusing},
                missing=slope.reason.missing,
                remedy=_REMEDIES.get(kind, ""),
            )
        if rest := slopes[shown:]:
            others = paths.hosts_in(*(end for s in rest for end in (s.refused, s.refusing)))
            yield warning(
                f"paths are one-way for {len(rest)} more causes of the kind `{kind}`; "
                "`novapool why` lists those of one host",
                plan.fleet.locate("hosts", others[0]),
                others,
                remedy=_REMEDIES.get(kind, ""),
            )


RULES = (migration_one_way,)
