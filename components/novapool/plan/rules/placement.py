"""Rules on which host belongs where, and under which names."""

import re
from collections import defaultdict
from collections.abc import Iterator

from novapool.fleet.schema import DEFAULT_POOL
from novapool.fleet.validation import suggestion
from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.rules.rule import error, info, rule, warning

_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*")


@rule("pool-overlap", remedy="Narrow one `match`, or relabel the hosts.", waivable=False)
def pool_overlap(plan: Plan) -> Iterator[Finding]:
    """A host runs exactly one nova-compute, so it may match only one pool."""
    for pools, hosts in plan.pool_overlaps.items():
        at = plan.fleet.locate("pools", pools[-1], "match")
        yield error(f"hosts match more than one pool: {' and '.join(pools)}", at, hosts)


@rule("pool-match", remedy="Give each pool but `default` a `match`.", waivable=False)
def pool_match(plan: Plan) -> Iterator[Finding]:
    """A pool takes its hosts by label; `default` takes the rest."""
    for name, pool in plan.fleet.spec.pools.items():
        at = plan.fleet.locate("pools", name, "match")
        if name == DEFAULT_POOL and pool.match:
            remedy = "Remove its `match`, or rename the pool."
            yield error("pool default takes the hosts that match no other pool", at, remedy=remedy)
        elif name != DEFAULT_POOL and not pool.match:
            yield error(f"pool {name} has no `match`, so no host can join it", at)


@rule("pool-id", remedy="Give one of them another name or `deployed_as`.", waivable=False)
def pool_id(plan: Plan) -> Iterator[Finding]:
    """A renamed pool keeps its deployed name, which no other pool can then have."""
    owners: dict[str, str] = {}
    for pool in plan.pools.values():
        if (other := owners.setdefault(pool.id, pool.name)) != pool.name:
            renamed = other if pool.id == pool.name else pool.name
            at = plan.fleet.locate("pools", renamed, "deployed_as")
            yield error(f"pools {other} and {pool.name} would both be deployed as {pool.id}", at)


@rule("pool-empty", remedy="Check its `match` against the hosts' labels.")
def pool_empty(plan: Plan) -> Iterator[Finding]:
    """A misspelt label leaves a pool empty and its hosts with the default settings."""
    contested = {name for pools in plan.pool_overlaps for name in pools}
    for name, pool in plan.fleet.spec.pools.items():
        if pool.match and not plan.pools[name].hosts and name not in contested:
            at = plan.fleet.locate("pools", name, "match")
            yield warning(f"pool {name} matches no host", at)


@rule("group-overlap", remedy="Narrow one of the groups.", waivable=False)
def group_overlap(plan: Plan) -> Iterator[Finding]:
    """A host is in one CPU group."""
    for groups, hosts in plan.group_overlaps.items():
        at = plan.fleet.locate("groups", groups[-1])
        yield error(f"hosts are pinned to more than one group: {' and '.join(groups)}", at, hosts)


@rule("group-pin", remedy="Correct the name, or remove it.")
def group_pin(plan: Plan) -> Iterator[Finding]:
    """A pin that names no host or CPU of the fleet is probably misspelt."""
    if not plan.fleet.spec.groups:
        return
    known = {"hosts": plan.hosts.keys(), "cpus": {c.group_name for c in plan.fleet.cpus.values()}}
    for name, group in plan.fleet.spec.groups.items():
        for key, listed in (("hosts", group.hosts), ("cpus", group.cpus)):
            if absent := [each for each in listed if each not in known[key]]:
                message = f"group {name} lists {key} that the fleet lacks: {', '.join(absent)}"
                yield warning(message, plan.fleet.locate("groups", name, key))


@rule("host-identity", remedy="Give each host its own names and id.", waivable=False)
def host_identity(plan: Plan) -> Iterator[Finding]:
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
        owners = defaultdict(list)
        for name, value in zip(plan.hosts, values, strict=True):
            owners[value].append(name)
        for value, names in owners.items():
            if value and len(names) > 1:
                at = plan.fleet.locate("hosts", names[-1])
                yield error(f"hosts share the {what} {value}", at, names)
    if bad := [h.name for h in hosts if len(h.node) > 253 or not _NODE_NAME.fullmatch(h.node)]:
        at = plan.fleet.locate("hosts", bad[0])
        remedy = "Set `node:` to the name that `kubectl get nodes` shows."
        yield error("no Kubernetes Node can have these hosts' names", at, bad, remedy=remedy)


@rule("flavor-target", remedy="Name a group or pool of this fleet.", waivable=False)
def flavor_target(plan: Plan) -> Iterator[Finding]:
    """A flavor tied to a group or pool without hosts can boot no server."""
    pools = {name: pool.hosts for name, pool in plan.pools.items()}
    for name, flavor in plan.fleet.spec.flavors.items():
        sets = []
        for key, target, known in (
            ("group", flavor.group, plan.groups),
            ("pool", flavor.pool, pools),
        ):
            if target and target in known:
                sets.append(set(known[target]))
            elif target:
                hint = (
                    suggestion(target, list(known)) or f"; there are: {', '.join(known) or 'none'}"
                )
                message = f"flavor {name} is tied to the unknown {key} {target}{hint}"
                yield error(message, plan.fleet.locate("flavors", name, key))
        if sets and not set.intersection(*sets):
            yield warning(f"no host can run flavor {name}", plan.fleet.locate("flavors", name))


@rule("scheduler-settings", remedy="Set this in the nova.conf of nova-scheduler.")
def scheduler_settings(plan: Plan) -> Iterator[Finding]:
    """An aggregate confines no guest until the scheduler is told to look at it."""
    spec = plan.fleet.spec
    if any(not flavor.require_traits for flavor in spec.flavors.values()):
        yield info(
            "the flavors confine guests only with AggregateInstanceExtraSpecsFilter in "
            "[filter_scheduler] enabled_filters",
            plan.fleet.locate("flavors"),
        )
    if isolated := [pool.name for pool in plan.pools.values() if pool.isolated]:
        yield info(
            f"isolating {', '.join(isolated)} needs "
            "[scheduler] enable_isolated_aggregate_filtering = true",
            plan.fleet.locate("pools", isolated[0], "isolated"),
        )


RULES = (
    pool_overlap,
    pool_match,
    pool_id,
    pool_empty,
    group_overlap,
    group_pin,
    host_identity,
    flavor_target,
    scheduler_settings,
)
