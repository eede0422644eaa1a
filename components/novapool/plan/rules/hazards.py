"""Rules on migrations that nothing blocks, and that have gone wrong before."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.base.words import name_some
from novapool.plan.findings import Finding
from novapool.plan.migration import Reason, fleet_paths, hazards, host_kinds
from novapool.plan.migration.aspect import Aspect
from novapool.plan.migration.paths import hosts_in_service, positions
from novapool.plan.migration.versions import numbers
from novapool.plan.model import Plan
from novapool.plan.rules.grouping import clause
from novapool.plan.rules.rule import rule, warning


@rule("migration-hazard", remedy="Remove the cause, or move one guest first and check it.")
def migration_hazard(plan: Plan) -> Iterator[Finding]:
    """Some migrations pass every comparison of flags and still harm the guest."""
    for reason, sources, destinations in _open_paths(plan, hazards.known):
        yield warning(
            f"from {name_some(sources, 2)} to {name_some(destinations, 2)}: "
            + clause(reason.message),
            plan.fleet.locate("hosts", sources[0]),
            {*sources, *destinations},
        )


@rule("kernel-skew", remedy="Bring the hosts to one kernel; until then, move one guest first.")
def kernel_skew(plan: Plan) -> Iterator[Finding]:
    """KVM's saved state can differ between kernel series in ways that no CPU flag shows."""
    skewed = _open_paths(plan, hazards.kernel_skew)
    if hosts := {host for _, sources, targets in skewed for host in (*sources, *targets)}:
        kinds = (kind for kind, members in host_kinds(plan).items() if members[0] in hosts)
        series = sorted({hazards.kernel_series(kind) for kind in kinds}, key=numbers)
        message = f"guests can move between hosts on Linux {name_some(series, 6)}"
        yield warning(message, plan.fleet.locate("hosts", min(hosts), "versions"), hosts)


def _open_paths(plan: Plan, aspect: Aspect) -> Iterator[tuple[Reason, list[str], list[str]]]:
    """Each reason, with the hosts at both ends of the open paths that it applies to."""
    paths = fleet_paths(plan)
    hosts = hosts_in_service(plan)
    open = [row if len(hosts[at]) > 1 else row & ~(1 << at) for at, row in enumerate(paths.open)]
    ends = defaultdict[Reason, tuple[int, int]](lambda: (0, 0))
    for reason, sources, destinations in paths.reasons(aspect):
        leaving, arriving = ends[reason]
        for source in sources:
            if reached := open[source] & destinations:
                leaving, arriving = leaving | 1 << source, arriving | reached
        ends[reason] = leaving, arriving
    for reason, both in ends.items():
        if both[0]:
            one, other = (sorted(h for at in positions(end) for h in hosts[at]) for end in both)
            yield reason, one, other


RULES = (migration_hazard, kernel_skew)
