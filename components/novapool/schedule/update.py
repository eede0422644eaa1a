"""What one `pulumi up` is about to change, from the plan and what is deployed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from novapool.impact.deployed import Deployed, DeployedHost, GuardedChange, guarded_changes
from novapool.plan import Plan, names
from novapool.schedule.membership import Schedule, ZoneChange, is_ours, schedule, zone_changes
from novapool.snapshot import LiveAggregate, Snapshot

NO_NODE = "no Node"
NOT_READY = "NotReady"
MAINTENANCE = "in maintenance"


@dataclass(frozen=True)
class Update:
    plan: Plan
    snapshot: Snapshot
    wanted: Deployed
    """What the cluster is to hold."""

    @cached_property
    def excused(self) -> dict[str, str]:
        """Why `up` does not wait for a host, by the host's name."""
        found = {}
        for host in self.plan.hosts.values() if self.snapshot.has_cluster else ():
            node = self.snapshot.nodes.get(host.node)
            if host.managed and (not (node and node.ready) or host.facts.maintenance):
                found[host.name] = (MAINTENANCE if node.ready else NOT_READY) if node else NO_NODE
        return found

    def awaited(self, hosts: Iterable[str]) -> list[str]:
        return [name for name in hosts if name not in self.excused]

    @cached_property
    def newcomers(self) -> dict[str, str]:
        """The hosts that get our pods for the first time, by Node."""
        nodes, deployed = self.snapshot.nodes, self.snapshot.deployed.hosts
        hosts = (host for host in self.plan.hosts.values() if host.managed)
        return {h.node: h.name for h in hosts if h.node in nodes and h.node not in deployed}

    @cached_property
    def own_aggregates(self) -> list[LiveAggregate]:
        return [live for live in self.snapshot.aggregates if is_ours(self.plan, live)]

    @cached_property
    def _pool_of(self) -> dict[str, str]:
        """By the pools' aggregates, which outlast a Node."""
        marked = ((live.metadata.get(names.POOL_KEY), live) for live in self.own_aggregates)
        return {member: pool for pool, live in marked if pool for member in live.members}

    @property
    def placed(self) -> Collection[str]:
        """Nova's names for the hosts that are in a pool's aggregate."""
        return self._pool_of.keys()

    @cached_property
    def entering(self) -> frozenset[str]:
        """Nova's names for the hosts that must take no guest until this `up` has placed them.

        One guest locks a host out of its zone, or would lose its disks or its pods.
        """
        plan = self.plan
        zones = (zone.member for zone in self.zones if zone.new and not zone.held_by)
        isolated = (
            host.service
            for host in plan.hosts.values()
            if plan.pools[host.pool].isolated and host.service not in self._pool_of
        )
        backends = (
            change.service
            for change in self.changes
            if change.kind == "backend" and change.service not in self.occupied
            if plan.pools[plan.hosts[change.host].pool].settings.rollout.strategy != "OnDelete"
        )
        running = {host.service for host in plan.hosts.values() if host.runs_compute}
        ours = {host.service for host in self.snapshot.deployed.hosts.values()}
        removed = {c.service for c in self.changes if c.kind == "remove-host"} - self.occupied
        return frozenset({*zones, *isolated, *backends} & running | removed & ours) - self.staying

    @cached_property
    def existing(self) -> dict[str, str]:
        """The ids of those of the fleet file's own aggregates that Nova has."""
        named = self.plan.fleet.spec.aggregates
        return {live.name: live.id for live in self.own_aggregates if live.name in named}

    @cached_property
    def registered(self) -> frozenset[str]:
        """Nova's names for the hosts that can join an aggregate."""
        return frozenset(self.snapshot.providers).union(
            *(live.members for live in self.own_aggregates)
        )

    @cached_property
    def zones(self) -> list[ZoneChange]:
        return zone_changes(self.plan, self.snapshot.aggregates) if self.snapshot.has_cloud else []

    @cached_property
    def changes(self) -> list[GuardedChange]:
        plan, deployed, pools = self.plan, self.snapshot.deployed, self._pool_of
        own = (live for live in self.own_aggregates if live.name not in self.existing)
        # A Node that is made again has lost its labels, and its host still has its disks.
        unlabelled = {
            host.node: DeployedHost(host.name, host.service, pools[host.service])
            for host in plan.hosts.values()
            if host.managed and pools.get(host.service, "") in deployed.daemon_sets
        }
        known = replace(deployed, hosts=unlabelled | dict(deployed.hosts))
        # A host that has not joined a pool's aggregate loses nothing with it.
        in_cluster = [
            change
            for change in guarded_changes(known, self.wanted)
            if change.kind != "remove-pool" or pools.get(change.service, change.old) == change.old
        ]
        members = (member for live in own for member in live.members)
        return with_aggregate_changes(plan, in_cluster, self.zones, members)

    @cached_property
    def occupied(self) -> set[str]:
        """Those of the changed hosts that may have servers, by Nova's names."""
        return {change.service for change in self.changes}.difference(self.snapshot.empty)

    @cached_property
    def staying(self) -> frozenset[str]:
        """Hosts that keep their zone for now: they have servers, and the change is acknowledged."""
        return frozenset(zone.member for zone in self.zones if zone.member in self.occupied)

    @cached_property
    def schedule(self) -> Schedule:
        return schedule(self.plan, self.snapshot.aggregates, self.staying)


def is_aggregates_only(plan: Plan, aggregates: Iterable[LiveAggregate]) -> bool:
    """Whether, by the marks on its pools' aggregates, the deployed fleet has no pods."""
    return all(
        names.PODS_KEY in live.metadata
        for live in aggregates
        if is_ours(plan, live) and names.POOL_KEY in live.metadata and live.members
    )


def host_names(plan: Plan, services: Iterable[str]) -> tuple[str, ...]:
    """The fleet file's names for these hosts; Nova's own for those that it lacks."""
    known = {host.service: host.name for host in plan.hosts.values()}
    return tuple(sorted(known.get(service, service) for service in services))


def with_aggregate_changes(
    plan: Plan,
    changes: Sequence[GuardedChange],
    zones: Iterable[ZoneChange],
    members: Iterable[str],
) -> list[GuardedChange]:
    """Adds what only the aggregates show: zone changes, and `members` that the plan lacks."""
    names = {host.service: host.name for host in plan.hosts.values()}
    leaving = {change.service for change in changes if change.kind in ("remove-host", "rename")}
    moving = (
        GuardedChange("zone", names[zone.member], zone.member, zone.old or "", zone.new or "")
        for zone in zones
        if zone.member in names and not zone.held_by
    )
    gone = sorted(set(members) - names.keys() - leaving)
    return [*changes, *moving, *(GuardedChange("remove-host", member, member) for member in gone)]
