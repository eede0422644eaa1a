"""Rules on the fleet file's own aggregates, and on hosts whose pods someone else runs."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from novapool.base.words import name_some
from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.names import aggregate_name
from novapool.plan.rules.rule import error, rule, warning


@rule("host-unknown", remedy="Use the hosts' names as they stand in `hosts`.", waivable=False)
def host_unknown(plan: Plan) -> Iterator[Finding]:
    """A misspelt name would take a host out of its aggregate, or stop its pods."""
    spec = plan.fleet.spec
    lists: dict[tuple[str, ...], tuple[str, ...]] = {
        ("aggregates", name, "hosts"): each.hosts for name, each in spec.aggregates.items()
    }
    managed = () if spec.manage_pods in (("all",), ("none",)) else spec.manage_pods
    for path, hosts in (*lists.items(), (("manage_pods",), managed)):
        if unknown := sorted(set(hosts) - plan.hosts.keys()):
            near = get_close_matches(unknown[0], [*plan.hosts, "all", "none"], 1)
            message = f"`{'.'.join(path)}` names {name_some(unknown)}, which `hosts` lacks"
            remedy = f"Did you mean {near[0]}?" if near and len(unknown) == 1 else ""
            yield error(message, plan.fleet.locate(*path), remedy=remedy)


@rule("aggregate-name", remedy="Choose another name.", waivable=False)
def aggregate_name_taken(plan: Plan) -> Iterator[Finding]:
    """Names that start like those of the fleet's pools, groups and zones are kept for them."""
    own = tuple(aggregate_name(plan.fleet.name, kind, "") for kind in ("pool", "cpu", "zone"))
    spellings: dict[str, str] = {}
    for name in plan.fleet.spec.aggregates:
        at = plan.fleet.locate("aggregates", name)
        if name.lower().startswith(own):
            yield error(f"the aggregate {name!r} is named like those that novapool makes", at)
        elif (other := spellings.setdefault(name.casefold(), name)) != name:
            yield error(f"aggregates {other!r} and {name!r} are one name to Nova's database", at)


@rule("zone-ambiguous", remedy="Leave each host in aggregates of one zone.", waivable=False)
def zone_ambiguous(plan: Plan) -> Iterator[Finding]:
    """Nova lets a host be in one availability zone only."""
    causes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for host in plan.hosts.values() if plan.fleet.spec.aggregates else ():
        zoned = tuple(name for name in host.aggregates if plan.aggregates[name].zone)
        if len({plan.aggregates[name].zone for name in zoned}) > 1:
            causes[zoned].append(host.name)
    for zoned, hosts in causes.items():
        listed = " and ".join(f"{plan.aggregates[name].zone} (by {name})" for name in zoned)
        named = next(name for name in zoned if plan.aggregates[name].named)
        yield error(f"hosts would be in {listed}", plan.fleet.locate("aggregates", named), hosts)


@rule("trait-unreported", remedy="Set the trait on their resource providers, or do not rely on it.")
def trait_unreported(plan: Plan) -> Iterator[Finding]:
    """The traits of pools and groups are reported by novapool's own nova-compute pods."""
    if plan.fleet.spec.manage_pods == ("all",):
        return
    flavors = [each for each in plan.fleet.spec.flavors.values() if each.require_traits]
    pools = {name for name, pool in plan.pools.items() if pool.isolated} | {f.pool for f in flavors}
    groups = {each.group for each in flavors if each.group}
    external = (host for host in plan.hosts.values() if not host.managed)
    if hosts := [host.name for host in external if host.pool in pools or host.group in groups]:
        message = "hosts outside `manage_pods` lack a trait that flavors need to land on them"
        yield warning(message, plan.fleet.locate("manage_pods"), hosts)


RULES = (host_unknown, aggregate_name_taken, zone_ambiguous, trait_unreported)
