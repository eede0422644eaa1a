"""Rules on the pools' optional features. Each feature knows its own conflicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from novapool.base.versions import parse_version
from novapool.base.words import name_some
from novapool.fleet import Location
from novapool.fleet.features.feature import Conflict, Context, Machine, refused, stated
from novapool.plan.control_plane import contradictions
from novapool.plan.model import Plan, PoolPlan, per_plan
from novapool.rules.model import Found, firm_rule, rule

PoolConflict = tuple[str, str, Conflict, Iterable[str]]
"""A pool, a feature's key, its conflict, and the hosts that have it."""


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
                    found.append((pool.name, key, refused(str(path[0]), message, ""), pool.hosts))
    yield from findings_for(plan, found)


@rule("feature-startup", "error", remedy="Correct the pool's settings.")
def feature_startup(plan: Plan) -> Iterator[Found]:
    """nova-compute refuses to start with some combinations of settings and versions."""
    for found in _conflicts(plan):
        if found.level == "error":
            yield replace(found, message=f"nova-compute would not start in {found.message}")


@rule("feature-futile", "warning", remedy="Correct the pool's settings.")
def feature_futile(plan: Plan) -> Iterator[Found]:
    """Nova accepts some settings that it then ignores, or that defeat another one."""
    return (found for found in _conflicts(plan) if found.level == "warning")


@rule(
    "flavor-features",
    "warning",
    remedy="Set the feature in the pool, or tie the flavor to another.",
)
def flavor_features(plan: Plan) -> Iterator[Found]:
    """No guest boots from a flavor that asks for what none of its pools offers."""
    for name, flavor in plan.fleet.spec.flavors.items():
        if not flavor.extra_specs:
            continue
        faults = {}
        for pool in plan.pools.values():
            if flavor.pool == pool.name or (
                not (flavor.pool or pool.isolated)
                and any(plan.hosts[host].group == flavor.group for host in pool.hosts)
            ):
                context = Context(pool.settings, plan.fleet.release.nova)
                faults[pool.name] = [
                    fault
                    for _, feature in pool.settings.features()
                    for fault in feature.flavor_faults(flavor.extra_specs, context)
                ]
        if faults and all(faults.values()):
            first = next(iter(faults))
            at = plan.fleet.locate("flavors", name, "extra_specs")
            for fault in faults[first]:
                yield Found(f"flavor {name} in pool {first}: {fault}", at)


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


def findings_for(plan: Plan, found: Iterable[PoolConflict]) -> list[Found]:
    """One finding for each conflict and line, however many pools inherit it."""
    causes = defaultdict[tuple[Conflict, Location], dict[str, list[str]]](dict)
    for pool, key, conflict, hosts in found:
        at = plan.locate_setting(pool, key, conflict.key)
        causes[conflict, at].setdefault(pool, []).extend(hosts)
    return [
        Found(
            f"pool {name_some(pools, 5)}: {conflict.message}",
            at,
            set(chain(*pools.values())),
            remedy=conflict.remedy,
            level="error" if conflict.refused else "warning",
        )
        for (conflict, at), pools in causes.items()
    ]


@per_plan
def _conflicts(plan: Plan) -> list[Found]:
    found: list[PoolConflict] = []
    for pool in plan.pools.values():
        if not (features := list(pool.settings.set_features())):
            continue
        context, machines = Context(pool.settings, plan.fleet.release.nova), _machines(plan, pool)
        for key, feature in features:
            found += ((pool.name, key, clash, pool.hosts) for clash in feature.conflicts(context))
            for kind, hosts in machines.items():
                found += ((pool.name, key, clash, hosts) for clash in feature.host_conflicts(kind))
    return findings_for(plan, found)


def _machines(plan: Plan, pool: PoolPlan) -> dict[Machine, list[str]]:
    found = defaultdict(list)
    for name in pool.hosts:
        cpu, versions = plan.hosts[name].cpu, plan.hosts[name].facts.versions
        vendor = cpu.vendor if cpu else None
        libvirt, qemu = parse_version(versions.libvirt), parse_version(versions.qemu)
        found[Machine(vendor, libvirt, qemu)].append(name)
    return found
