"""Rules on migrations that nothing blocks, and that have gone wrong before."""

from collections.abc import Iterator

from novapool.base.versions import parse_version
from novapool.base.words import name_some
from novapool.plan.findings import Finding
from novapool.plan.migration import aspects, fleet_paths, host_kinds
from novapool.plan.model import Plan
from novapool.plan.rules.grouping import clause
from novapool.plan.rules.rule import rule, warning


@rule("migration-hazard", remedy="Remove the cause, or move one guest first and check it.")
def migration_hazard(plan: Plan) -> Iterator[Finding]:
    """Some migrations pass every comparison of flags and still harm the guest."""
    for reason, sources, destinations in fleet_paths(plan).on_open_paths(aspects.cpu_hazards):
        yield warning(
            f"from {name_some(sources, 2)} to {name_some(destinations, 2)}: "
            + clause(reason.message),
            plan.fleet.locate("hosts", sources[0]),
            {*sources, *destinations},
        )


@rule("kernel-skew", remedy="Bring the hosts to one kernel; until then, move one guest first.")
def kernel_skew(plan: Plan) -> Iterator[Finding]:
    """KVM's saved state can differ between kernel series in ways that no CPU flag shows."""
    skewed = fleet_paths(plan).on_open_paths(aspects.kernel_skew)
    if hosts := {host for _, sources, targets in skewed for host in (*sources, *targets)}:
        kinds = (kind for kind, members in host_kinds(plan).items() if members[0] in hosts)
        series = sorted({aspects.kernel_series(kind) for kind in kinds}, key=parse_version)
        message = f"guests can move between hosts on Linux {name_some(series, 6)}"
        yield warning(message, plan.fleet.locate("hosts", min(hosts), "versions"), hosts)


RULES = (migration_hazard, kernel_skew)
