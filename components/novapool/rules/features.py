"""Rules on the pools' optional features. Their conflicts are reported in startup.py."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from novapool.base.words import name_some
from novapool.fleet.features.feature import Context, refused, stated
from novapool.fleet.schema import Flavor
from novapool.plan.conflicts import PoolConflict, machine_of
from novapool.plan.control_plane import contradictions
from novapool.plan.model import Plan, PoolPlan
from novapool.rules.model import Found, firm_rule, rule
from novapool.rules.startup import findings_for


@firm_rule("feature-release", "error", remedy="Remove the setting, or upgrade.")
def feature_release(plan: Plan) -> Iterator[Found]:
    """Nova ignores an option that its release lacks, or refuses to start with it."""
    release = plan.fleet.release
    found: list[PoolConflict] = []
    for pool in plan.pools.values():
        for key, feature in pool.settings.set_features():
            for path, option in stated(feature):
                if why := option.lacking(release.nova):
                    name = ".".join(step for step in (key, *path) if isinstance(step, str))
                    message = f"`{name}` {why}, and the fleet runs {release.name}"
                    conflict = refused(str(path[0]), message, "")
                    found.append(PoolConflict(pool.name, key, conflict, pool.hosts))
    yield from findings_for(plan, found)


@rule(
    "flavor-features",
    "warning",
    remedy="Set the feature in the pool, or tie the flavor to another.",
)
def flavor_features(plan: Plan) -> Iterator[Found]:
    """No guest boots from a flavor that asks for what none of its pools offers."""
    for name, flavor in plan.fleet.spec.flavors.items():
        faults = {}
        for pool in plan.pools.values():
            if flavor.pool == pool.name or (
                not (flavor.pool or pool.isolated)
                and any(plan.hosts[host].group == flavor.group for host in pool.hosts)
            ):
                context = Context(pool.settings, plan.fleet.release.nova)
                faults[pool.name] = [
                    fault
                    for _, feature in (pool.settings.features() if flavor.extra_specs else ())
                    for fault in feature.flavor_faults(flavor.extra_specs, context)
                ] or _beyond_hosts(plan, pool, flavor)
        if faults and all(faults.values()):
            first = next(iter(faults))
            at = plan.fleet.locate("flavors", name, "extra_specs")
            for fault in faults[first]:
                yield Found(f"flavor {name} in pool {first}: {fault}", at)


def _beyond_hosts(plan: Plan, pool: PoolPlan, flavor: Flavor) -> list[str]:
    """Why no host of the pool can give a guest of this flavor its vCPUs, if the facts prove it."""
    most = 0
    for name in pool.hosts:
        platform = machine_of(plan.hosts[name]).platform
        machine = platform.canonical(pool.settings.machine_type or platform.default_machine or "")
        limits = (each.max_vcpus for each in platform.domains if each.machine == machine)
        most = max(most, next(limits, None) or flavor.vcpus)
        if most >= flavor.vcpus:
            return []
    return [f"it has {flavor.vcpus} vCPUs, and the pool's machine type takes {most}"] * bool(most)


@rule("control-plane-conflict", "warning", remedy="Give the pools the same value.")
def control_plane_conflict(plan: Plan) -> Iterator[Found]:
    """All pools share one API and one scheduler, which cannot have two values for an option."""
    for what, key, pools in contradictions(plan):
        yield Found(
            f"the pools {name_some(pools)} need different values of {what} on the control plane",
            plan.locate_setting(pools[-1], key),
            (host for pool in pools for host in plan.pools[pool].hosts),
        )


@rule("cell-bus", "error", remedy="Give each cell its bus in `control_plane.cells`.")
def cell_bus(plan: Plan) -> Iterator[Found]:
    """It is the message bus that puts a host in a cell, whatever its pool's `cell` says."""
    plane = plan.fleet.spec.control_plane
    cells = defaultdict[object, dict[str, list[str]]](lambda: defaultdict(list))
    for pool in plan.pools.values():
        if pool.settings.cell and (bus := plane.bus_of(pool.settings.cell)):
            cells[frozenset(bus.hosts), bus.virtual_host][pool.settings.cell] += pool.hosts
    for shared in cells.values():
        if len(shared) > 1:
            message = f"the cells {' and '.join(sorted(shared))} have the same message bus"
            yield Found(message, plan.fleet.locate("control_plane"), chain(*shared.values()))
