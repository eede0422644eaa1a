"""Rules on which host belongs to which pool, group, zone and aggregate, and under which names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from novapool.base.data import grouped
from novapool.base.words import name_some
from novapool.fleet.schema import DEFAULT_POOL
from novapool.fleet.validation import suggestion
from novapool.plan.model import Plan
from novapool.plan.names import aggregate_name
from novapool.rules.grouping import on_hosts
from novapool.rules.model import Found, firm_rule, rule

_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")


@rule(
    "pool-overlap",
    "error",
    remedy="Narrow one `match`, or relabel the hosts.",
    waivable=False,
    policy="mandatory",
)
def pool_overlap(plan: Plan) -> Iterator[Found]:
    """A host runs exactly one nova-compute, so it may match only one pool."""
    for pools, hosts in plan.pool_overlaps.items():
        at = plan.fleet.locate("pools", pools[-1], "match")
        yield Found(f"hosts match more than one pool: {' and '.join(pools)}", at, hosts)


@firm_rule("pool-match", "error", remedy="Give each pool but `default` a `match`.")
def pool_match(plan: Plan) -> Iterator[Found]:
    """A pool takes its hosts by label; `default` takes the rest."""
    for name, pool in plan.fleet.spec.pools.items():
        at = plan.fleet.locate("pools", name, "match")
        if name == DEFAULT_POOL and pool.match:
            remedy = "Remove its `match`, or rename the pool."
            yield Found("pool default takes the hosts that match no other pool", at, remedy=remedy)
        elif name != DEFAULT_POOL and not pool.match:
            yield Found(f"pool {name} has no `match`, so no host can join it", at)


@firm_rule("pool-size", "error", remedy="Split the pool.")
def pool_size(plan: Plan) -> Iterator[Found]:
    """A pool's hosts are listed in one ConfigMap, which holds 1 MiB."""
    # No entry takes 1,000 bytes, and writing them all out would slow every `check` down.
    for pool in (pool for pool in plan.pools.values() if len(pool.hosts) > 1000):
        from novapool.render.roster import render_roster

        listed = render_roster(plan, pool.name)["data"]
        if sum(len(node) + len(entry) for node, entry in listed.items()) > 1_000_000:
            at = plan.fleet.locate("pools", pool.name)
            yield Found(f"pool {pool.name} has too many hosts: {len(listed):,}", at)


@firm_rule("pool-id", "error", remedy="Give one of them another name or `deployed_as`.")
def pool_id(plan: Plan) -> Iterator[Found]:
    """A renamed pool keeps its deployed name, which no other pool can then have."""
    owners: dict[str, str] = {}
    for pool in plan.pools.values():
        if (other := owners.setdefault(pool.id, pool.name)) != pool.name:
            renamed = other if pool.id == pool.name else pool.name
            at = plan.fleet.locate("pools", renamed, "deployed_as")
            yield Found(f"pools {other} and {pool.name} would both be deployed as {pool.id}", at)


@rule(
    "pool-empty",
    "warning",
    remedy="Check its `match` against the hosts' labels.",
    policy="advisory",
)
def pool_empty(plan: Plan) -> Iterator[Found]:
    """A misspelt label leaves a pool empty and its hosts with the default settings."""
    contested = {name for pools in plan.pool_overlaps for name in pools}
    for name, pool in plan.fleet.spec.pools.items():
        if pool.match and not plan.pools[name].hosts and name not in contested:
            at = plan.fleet.locate("pools", name, "match")
            yield Found(f"pool {name} matches no host", at)


@firm_rule("group-overlap", "error", remedy="Narrow one of the groups.")
def group_overlap(plan: Plan) -> Iterator[Found]:
    """A host is in one CPU group."""
    for groups, hosts in plan.group_overlaps.items():
        at = plan.fleet.locate("groups", groups[-1])
        yield Found(f"hosts are pinned to more than one group: {' and '.join(groups)}", at, hosts)


@rule("group-pin", "warning", remedy="Correct the name, or remove it.")
def group_pin(plan: Plan) -> Iterator[Found]:
    """A pin that names no host or CPU of the fleet is probably misspelt."""
    if not plan.fleet.spec.groups:
        return
    known = {"hosts": plan.hosts.keys(), "cpus": {c.group_name for c in plan.fleet.cpus.values()}}
    for name, group in plan.fleet.spec.groups.items():
        for key, listed in (("hosts", group.hosts), ("cpus", group.cpus)):
            if absent := [item for item in listed if item not in known[key]]:
                message = f"group {name} lists {key} that the fleet lacks: {', '.join(absent)}"
                yield Found(message, plan.fleet.locate("groups", name, key))


@firm_rule("host-identity", "error", remedy="Give each host its own names and id.")
def host_identity(plan: Plan) -> Iterator[Found]:
    """Each host needs a Kubernetes Node, a Nova service and a compute id of its own."""
    hosts = plan.hosts.values()
    # Nova's database may compare host names without regard to case.
    for what, values in (
        ("Node", [host.node for host in hosts]),
        ("Nova service", [host.service.lower() for host in hosts]),
        ("compute id", [host.facts.compute_id for host in hosts]),
    ):
        given = [value for value in values if value]
        if len(set(given)) == len(given):
            continue
        for value, names in grouped(zip(values, plan.hosts, strict=True)).items():
            if value and len(names) > 1:
                at = plan.fleet.locate("hosts", names[-1])
                yield Found(f"hosts share the {what} {value}", at, names)
    if bad := [h.name for h in hosts if len(h.node) > 253 or not _NODE_NAME.fullmatch(h.node)]:
        remedy = "Set `node:` to the name that `kubectl get nodes` shows."
        yield on_hosts(plan, "no Kubernetes Node can have these hosts' names", bad, remedy=remedy)


@firm_rule("flavor-target", "error", remedy="Name a group or pool of this fleet.")
def flavor_target(plan: Plan) -> Iterator[Found]:
    """A flavor tied to a group or pool without hosts can boot no server."""
    pools = {name: pool.hosts for name, pool in plan.pools.items()}
    for name, flavor in plan.fleet.spec.flavors.items():
        sets = []
        for key, known in (("group", plan.groups), ("pool", pools)):
            if (target := getattr(flavor, key)) in known:
                sets.append(set(known[target]))
            elif target:
                there = f"; there are: {', '.join(known) or 'none'}"
                hint = suggestion(target, list(known)) or there
                message = f"flavor {name} is tied to the unknown {key} {target}{hint}"
                yield Found(message, plan.fleet.locate("flavors", name, key))
        if sets and not set.intersection(*sets):
            at = plan.fleet.locate("flavors", name)
            yield Found(f"no host can run flavor {name}", at, level="warning")


@rule("scheduler-settings", "info", remedy="Set this in the nova.conf of nova-scheduler.")
def scheduler_settings(plan: Plan) -> Iterator[Found]:
    """An aggregate confines no guest until the scheduler is told to look at it."""
    spec = plan.fleet.spec
    if any(not flavor.require_traits for flavor in spec.flavors.values()):
        yield Found(
            "the flavors confine guests only with AggregateInstanceExtraSpecsFilter in "
            "[filter_scheduler] enabled_filters",
            plan.fleet.locate("flavors"),
        )
    if isolated := [pool.name for pool in plan.pools.values() if pool.isolated]:
        yield Found(
            f"isolating {', '.join(isolated)} needs "
            "[scheduler] enable_isolated_aggregate_filtering = true",
            plan.fleet.locate("pools", isolated[0], "isolated"),
        )


@rule("zone-missing", "error", remedy="Label the hosts.", policy="mandatory")
def zone_missing(plan: Plan) -> Iterator[Found]:
    """One guest on a host without a zone locks that host out of every zone."""
    label = plan.fleet.spec.zones.label
    hosts = [host.name for host in plan.hosts.values() if host.zone is None and host.runs_compute]
    if hosts and label:
        yield on_hosts(plan, f"hosts have no label {label!r}, and so no zone", hosts, "labels")
    elif hosts and plan.zones:
        message = "hosts are in no aggregate that has a zone"
        remedy = "Add them to one while they are empty."
        yield on_hosts(plan, message, hosts, remedy=remedy, level="warning")


@rule("zone-name", "error", remedy="Choose another name.", waivable=False, policy="advisory")
def zone_name(plan: Plan) -> Iterator[Found]:
    """Nova refuses some zone names, and gives others a meaning of its own."""
    longest = 255 - len(aggregate_name(plan.fleet.name, "zone", ""))
    label = plan.fleet.spec.zones.label
    spellings: dict[str, list[str]] = defaultdict(list)
    for zone, hosts in plan.zones.items():
        at = plan.fleet.locate(*(("hosts", hosts[0], "labels", label) if label else ("zones",)))
        if ":" in zone or zone != zone.strip() or not zone.isprintable() or len(zone) > longest:
            remedy = f"Use up to {longest} printable characters, without `:` or outer spaces."
            yield Found(f"Nova refuses the zone name {zone!r}", at, hosts, remedy=remedy)
        elif zone in ("nova", "internal"):
            message = f"Nova also shows services that are in no zone under the name {zone!r}"
            yield Found(message, at, hosts, level="warning")
        for other in spellings[zone.casefold()]:
            message = f"zones {other!r} and {zone!r} are one name to Nova's database"
            yield Found(message, at, hosts, remedy="Spell them alike, or wholly apart.")
        spellings[zone.casefold()].append(zone)


@rule(
    "zone-unstable",
    "warning",
    remedy="Add the output of `virsh capabilities` to the hosts' `cpu`, or pin a group by "
    "`match` or `hosts`.",
)
def zone_unstable(plan: Plan) -> Iterator[Found]:
    """A zone named after CPU flags is renamed by a microcode or kernel patch, which Nova refuses
    on a host with guests."""
    spec = plan.fleet.spec
    if spec.zones.by != "cpu":
        return
    for zone, members in plan.zones.items():
        pin = spec.groups.get(zone)
        hosts = [
            name
            for name in members
            if (cpu := plan.hosts[name].cpu)
            and cpu.grouped_by_features
            and (pin is None or cpu.group_name in pin.cpus)
        ]
        if hosts:
            message = (
                f"zone {zone} depends on these hosts' CPU features, because their facts hold no "
                "family, model and stepping"
            )
            yield on_hosts(plan, message, hosts, "cpu")


@rule(
    "host-facts",
    "warning",
    remedy="Save `virsh capabilities` and `virsh domcapabilities` as their `cpu`.",
    policy="mandatory",
)
def host_facts(plan: Plan) -> Iterator[Found]:
    """Without a description of its CPU, a host has no CPU group and every verdict is unknown."""
    unread = [host for host in plan.hosts.values() if host.cpu is None]
    for runs_compute, consequence in (
        (True, "nothing is known about their start-up or migration"),
        (False, "they have no zone and run libvirt only, without nova-compute"),
    ):
        if hosts := [host.name for host in unread if host.runs_compute is runs_compute]:
            yield on_hosts(plan, f"hosts have no CPU facts, so {consequence}", hosts)


@firm_rule("host-unknown", "error", remedy="Use the hosts' names as they stand in `hosts`.")
def host_unknown(plan: Plan) -> Iterator[Found]:
    """A misspelt name would take a host out of its aggregate, stop its pods, or hide its older
    guests from the verdicts."""
    spec = plan.fleet.spec
    lists = ((("aggregates", name, "hosts"), own.hosts) for name, own in spec.aggregates.items())
    managed = () if spec.manage_pods in (("all",), ("none",)) else spec.manage_pods
    layers = {("defaults",): spec.defaults} | {("pools", n): p for n, p in spec.pools.items()}
    earlier = (
        ((*at, "earlier"), [host for e in layer.earlier for host in (*e.hosts, *e.except_hosts)])
        for at, layer in layers.items()
    )
    for path, hosts in (*lists, *earlier, (("manage_pods",), managed)):
        if unknown := sorted(set(hosts) - plan.hosts.keys()):
            near = get_close_matches(unknown[0], [*plan.hosts, "all", "none"], 1)
            message = f"`{'.'.join(path)}` names {name_some(unknown)}, which `hosts` lacks"
            remedy = f"Did you mean {near[0]}?" if near and len(unknown) == 1 else ""
            yield Found(message, plan.fleet.locate(*path), remedy=remedy)


@firm_rule("aggregate-name", "error", remedy="Choose another name.")
def aggregate_name_taken(plan: Plan) -> Iterator[Found]:
    """Names that start like those of the fleet's pools, groups and zones are kept for them."""
    own = tuple(aggregate_name(plan.fleet.name, kind, "") for kind in ("pool", "cpu", "zone"))
    spellings: dict[str, str] = {}
    for name in plan.fleet.spec.aggregates:
        at = plan.fleet.locate("aggregates", name)
        if name.lower().startswith(own):
            yield Found(f"the aggregate {name!r} is named like those that novapool makes", at)
        elif (other := spellings.setdefault(name.casefold(), name)) != name:
            yield Found(f"aggregates {other!r} and {name!r} are one name to Nova's database", at)


@firm_rule("zone-ambiguous", "error", remedy="Leave each host in aggregates of one zone.")
def zone_ambiguous(plan: Plan) -> Iterator[Found]:
    """Nova lets a host be in one availability zone only."""
    causes = defaultdict(list)
    for host in plan.hosts.values() if plan.fleet.spec.aggregates else ():
        zoned = tuple(name for name in host.aggregates if plan.aggregates[name].zone)
        if len({plan.aggregates[name].zone for name in zoned}) > 1:
            causes[zoned].append(host.name)
    for zoned, hosts in causes.items():
        listed = " and ".join(f"{plan.aggregates[name].zone} (by {name})" for name in zoned)
        named = next(name for name in zoned if plan.aggregates[name].named)
        yield Found(f"hosts would be in {listed}", plan.fleet.locate("aggregates", named), hosts)


@rule(
    "trait-unreported",
    "warning",
    remedy="Set the trait on their resource providers, or do not rely on it.",
)
def trait_unreported(plan: Plan) -> Iterator[Found]:
    """The traits of pools and groups are reported by novapool's own nova-compute pods."""
    if plan.fleet.spec.manage_pods == ("all",):
        return
    flavors = [flavor for flavor in plan.fleet.spec.flavors.values() if flavor.require_traits]
    pools = {name for name, pool in plan.pools.items() if pool.isolated} | {f.pool for f in flavors}
    groups = {flavor.group for flavor in flavors if flavor.group}
    external = (host for host in plan.hosts.values() if not host.managed)
    if hosts := [host.name for host in external if host.pool in pools or host.group in groups]:
        message = "hosts outside `manage_pods` lack a trait that flavors need to land on them"
        yield Found(message, plan.fleet.locate("manage_pods"), hosts)
